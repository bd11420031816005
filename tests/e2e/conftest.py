import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import ladle
from devtools import images, tfrecord
from support import NORMALIZE, jpeg, record, write_config

TRAIN = {
    "global_batch_size": 16,
    "num_classes": 100,
    "seed": 1,
    "sources": [{"dataset": "labeled"}, {"dataset": "pseudo", "data_ratio": 3}],
    "transforms": [
        {"random_resized_crop": {"size": [40, 48]}},
        {"random_flip": {}},
        {"rand_augment": {"magnitude": 7, "cutout_const": 10}},
        NORMALIZE,
    ],
}
EVAL = {
    "global_batch_size": 16,
    "is_training": False,
    "sources": [{"dataset": "labeled"}, {"dataset": "pseudo"}],
    "transforms": [{"center_crop": {"fraction": 0.875}}, {"resize": {"size": 32}}, NORMALIZE],
}
VIEWS = {
    "global_batch_size": 32,
    "dtype": "uint8",
    "sources": [
        {"dataset": "small", "views": ["weak"]},
        {"dataset": "small", "data_ratio": 3, "unlabeled": True},
    ],
    "views": {
        "weak": {
            "transforms": [
                {"random_flip": {}},
                {"random_crop": {"size": 32, "padding": 4, "padding_mode": "reflect"}},
            ]
        },
        "strong": {
            "from": "weak",
            "transforms": [{"rand_augment": {"exclude_ops": ["Cutout"]}}, {"cutout": {"size": 16}}],
        },
    },
}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Tests read the log, and a failure's report shows it.
        patch.setenv("LADLE_LOG_LEVEL", "info")
        yield


@pytest.fixture(scope="session")
def photos():
    """The encoded images of each dataset. A record's label is its number."""
    return {
        "labeled": [jpeg(i, 50 + 7 * i, 130 - 5 * i) for i in range(11)],
        "pseudo": [jpeg(100 + i, 60 + i, 90) for i in range(50)],
        "small": [images.encode(images.photo(i, 32, 32), "PNG") for i in range(20)],
        "odd": [images.encode(images.photo(i, 37, 53, i), "PNG") for i in range(4)],
    }


@pytest.fixture(scope="session")
def config(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("data")
    for name, encoded in photos.items():
        records = [record(image, label) for label, image in enumerate(encoded)]
        for start in range(0, len(records), 13):
            tfrecord.write_shard(folder / f"{name}-{start:03}", records[start : start + 13])
    datasets = {name: {"input_path": f"{name}-*"} for name in photos}
    return write_config(folder, datasets, {"train": TRAIN, "eval": EVAL, "views": VIEWS})


@pytest.fixture(scope="session")
def server(config):
    with ladle.serve(config, threads=4) as running:
        yield running


@pytest.fixture
def over_grpc(monkeypatch):
    """Both clients receive as they would from another machine."""
    monkeypatch.setenv("LADLE_SHARED_MEMORY", "0")


@pytest.fixture(params=["shared memory", "grpc"])
def either_transport(request):
    if request.param == "grpc":
        request.getfixturevalue("over_grpc")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve():
    """Starts servers that stop when the test ends.

    Unlike `server` they are like a plain `ladle serve`: on a TCP port, and not strict.
    """
    usual = {"listen": "127.0.0.1:0", "strict": False}
    with contextlib.ExitStack() as stack:
        yield lambda config, **options: stack.enter_context(ladle.serve(config, **usual | options))


@pytest.fixture
def serve_handlers(stack):
    """Starts a stand-in for one of Ladle's services, and gives its address."""

    def start(service, **methods):
        handler = grpc.method_handlers_generic_handler(f"ladle.v1.{service}", methods)
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(8)), [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        stack.callback(lambda: server.stop(0).wait())
        return f"127.0.0.1:{port}"

    return start


@pytest.fixture
def serve_shards(serve, tmp_path):
    """Serves one dataset for each keyword: its records, or (records, settings)."""

    def start(**shards):
        datasets = {}
        for name, content in shards.items():
            records, settings = content if isinstance(content, tuple) else (content, {})
            tfrecord.write_shard(tmp_path / name, records)
            datasets[name] = {"input_path": name, **settings}
        return serve(write_config(tmp_path, datasets))

    return start
