"""Writing labels for the batches of each adapter."""

import jax
import numpy as np
import pytest
import torch
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle.jax
import ladle.tensorflow
import ladle.torch
from support import pipeline
from teachers import RECORDS, one_pass, predictions, write_pool

TEACHER = predictions(1, 256)
SCORE = pipeline(
    "",
    16,
    [{"normalize": {"mean": [1, 1, 1], "std": [2, 2, 2]}}],
    sources=[{"dataset": "pool", "unlabeled": True}],
    is_training=False,
    dtype="float32",
)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("pool"))) as server:
        yield server


def teacher(images):
    return TEACHER[(np.asarray(images)[:, 0, 0, 0] * 2 + 1).astype(int)]


def assert_fit_their_images(server, version):
    rows = one_pass(server, {"version": version})
    assert rows["label"].tolist() == TEACHER[:RECORDS].argmax(1).tolist()


@pytest.mark.parametrize("is_training", [False, True])
def test_load_needs_no_index(pool, is_training):
    version = f"load-{is_training}"
    for rank in range(2):
        scoring = ladle.torch.load(
            "pool",
            None,
            4,
            transforms=SCORE["transforms"],
            is_training=is_training,
            unlabeled=True,
            address=pool.address,
            rank=rank,
            world_size=2,
        )
        with scoring.write_labels(version) as writer:
            for images, _ in scoring:
                writer.add(images, torch.from_numpy(teacher(images)).topk(3))
    assert_fit_their_images(pool, version)


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_batches_may_be_copied(pool, monkeypatch, on_host, dtype):
    monkeypatch.setattr(ladle.torch, "_finishes_on_host", lambda _: on_host)
    scoring = ladle.torch.Dataset(pool.address, {**SCORE, "dtype": dtype})
    with scoring.write_labels(f"{dtype}-{on_host}") as writer:
        for batch in scoring:
            copied = {name: each.clone() for name, each in batch.items()}
            writer.add(copied, teacher(batch["image"].float()))
    assert_fit_their_images(pool, f"{dtype}-{on_host}")


def test_jax_batches_may_be_sharded(pool):
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
    scoring = ladle.jax.Loader(pool.address, SCORE, sharding=sharding)
    with scoring.write_labels("jax") as writer:
        for batch in scoring:
            writer.add(batch, jax.device_put(teacher(batch["image"]), sharding))
    assert_fit_their_images(pool, "jax")


def test_tf_data_may_read_ahead(pool):
    scoring = ladle.tensorflow.Loader(pool.address, SCORE)
    with scoring.write_labels("tf") as writer:
        for batch in scoring.dataset.prefetch(3):
            writer.add(batch, teacher(batch[0]))
    assert_fit_their_images(pool, "tf")
