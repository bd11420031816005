"""These tests run in the examples' environment: ./dev example -m pytest tests/frameworks"""

import os

import pytest

import ladle

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"


def pytest_configure(config):
    # The frameworks warn of much, also on import. Only what they say of our data is an error.
    for rule in ("ignore", "error:Your input ran out of data"):
        config.addinivalue_line("filterwarnings", rule)


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    # Imported here because they need google_crc32c, which test_gpu.py does without.
    from devtools import tfrecord
    from specs import NAMES, PIPELINES, RECORDS
    from support import jpeg

    folder = tmp_path_factory.mktemp("data")
    records = [
        tfrecord.example(
            {"image": jpeg(i), "label": i % 3, "name": NAMES[i].encode(), "id": 2**40 + i}
        )
        for i in range(RECORDS)
    ]
    tfrecord.write_shard(folder / "shard", records)
    dataset = {"input_path": folder / "shard", "labels_dir": folder / "labels"}
    config = {"datasets": {"d": dataset}, "pipelines": PIPELINES}
    with ladle.serve(config, threads=2, cache_dir=folder / "cache") as server:
        yield server.address


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    import translated

    with translated.serve(tmp_path_factory.mktemp("pictures")) as running:
        yield running
