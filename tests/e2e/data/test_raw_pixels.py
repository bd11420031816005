"""Images that are stored as bare samples."""

import numpy as np
import pytest

import ladle
from commands import run
from devtools import objects
from files import pixels
from support import digest, pipeline, read, record

SAMPLES = np.random.default_rng(1).integers(0, 256, (5, 7, 4), np.uint8)
FORMS = {
    "bytes": (lambda samples: samples.tobytes(), {}),
    "integers": (lambda samples: samples.ravel().tolist(), {"value_range": [0, 255]}),
    "floats": (lambda samples: (samples.ravel() / 127.5 - 1).tolist(), {"value_range": [-1, 1]}),
}


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_form_and_order_gives_the_same_pixels(serve_shards, channels):
    samples = SAMPLES[..., :channels]
    shards = {
        f"{name}-{first}": (
            [record(store(samples.transpose(2, 0, 1) if first else samples), 0)],
            {"raw_shape": samples.shape, "raw_channels_first": first, **settings},
        )
        for name, (store, settings) in FORMS.items()
        for first in (False, True)
    }
    server = serve_shards(**shards)
    expected = samples[..., :3] if channels > 2 else samples[..., :1]
    crops = set()
    for name in shards:
        assert (pixels(server, name) == expected).all(), name
        crops.add(digest(read(server, pipeline(name, 8, [{"random_crop": {"size": 3}}]), 1)))
    assert len(crops) == 1


def test_numbers_outside_the_range_are_clipped(serve_shards, tmp_path):
    settings = {"raw_shape": [1, 5], "value_range": [0, 1]}
    server = serve_shards(d=([record([-1.0, 0.5, 1.0, 7.0, float("nan")], 0)], settings))
    assert pixels(server, "d")[0, :, 0].tolist() == [0, 128, 255, 255, 0]
    assert run("check", tmp_path / "config.json").returncode == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "holds floats, not bytes; if they are pixels, set raw_shape and value_range"),
        ({"raw_shape": [2, 2]}, "set value_range"),
        ({"raw_shape": [2, 3], "value_range": [0, 1]}, "needs an image of 6 numbers; it has 4"),
        ({"raw_channels_first": True}, "raw_channels_first needs raw_shape"),
        ({"raw_shape": [3, 8, 9]}, r"raw_shape: \[8, 9, 3\] and raw_channels_first: true"),
    ],
)
def test_a_missing_setting_is_named(serve_shards, tmp_path, settings, message):
    server = serve_shards(d=([record([0.0, 0.5, 1.0, 1.0], 0)], settings))
    with pytest.raises(ladle.LadleError, match=message):
        pixels(server, "d")
    assert run("check", tmp_path / "config.json").returncode == 1


def test_the_order_of_channels_is_part_of_a_saved_run(serve_shards):
    records, shape = [record(SAMPLES.tobytes(), 0)], {"raw_shape": SAMPLES.shape}
    server = serve_shards(d=(records, {**shape, "raw_channels_first": False}))
    with ladle.Loader(server.address, pipeline("d")) as loader:
        state = loader.state_dict()
    server = serve_shards(d=(records, {**shape, "raw_channels_first": True}))
    with (
        ladle.Loader(server.address, pipeline("d")) as loader,
        pytest.raises(ladle.MismatchError, match="channels first"),
    ):
        loader.load_state_dict(state)


def test_only_a_saved_run_may_leave_the_order_of_channels_open(serve_shards, tmp_path):
    records, shape = [record(SAMPLES.tobytes(), 0)], {"raw_shape": SAMPLES.shape}
    server = serve_shards(d=(records, shape), said=(records, shape | {"raw_channels_first": False}))
    assert "`raw_channels_first: true` if one" in run("check", tmp_path / "config.json").stderr
    with pytest.raises(ladle.ConfigError, match="set `raw_channels_first: false` if"):
        pixels(server, "d")
    with ladle.Loader(server.address, pipeline("said")) as loader:
        state, expected = loader.state_dict(), next(loader)
    with ladle.Loader(server.address, pipeline("d")) as loader:
        loader.load_state_dict(state)
        assert digest([next(loader)]) == digest([expected])


def test_a_list_of_numbers_may_have_boxes(serve_shards):
    records = [objects.record([0.0, 0.5, 1.0, 1.0], [[0, 0, 1, 1]], [1])]
    server = serve_shards(d=(records, {"raw_shape": [2, 2], "value_range": [0, 1]}))
    (batch,) = read(server, pipeline("d", 1, detection={"max_num_instances": 1}), 1)
    assert batch["boxes"].tolist() == [[[0, 0, 2, 2]]]
