"""Writing versions of boxes from each framework's batches and arrays."""

import jax
import numpy as np
import pytest
import tensorflow as tf
import torch
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle.jax
import ladle.tensorflow
import ladle.torch
from box_teachers import CLASSES, SCORES, assert_stores_the_scenes, detect, scoring, write_pool


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("boxes")), threads=2) as server:
        yield server


def as_torchvision(images):
    return [
        {
            "boxes": torch.tensor(row["boxes"]).float().reshape(-1, 4).requires_grad_(),
            "labels": torch.tensor(row["labels"], dtype=torch.long),
            "scores": torch.tensor(row["scores"]).bfloat16(),
        }
        for row in detect([each.permute(1, 2, 0).numpy() for each in images])
    ]


def test_torch_dicts_for_a_batch_without_its_geometry(pool):
    loader = ladle.torch.Dataset(pool.address, scoring(layout="chw"), fields=("image",))
    with loader.write_labels("torch") as writer:
        for (images,) in loader:
            writer.add(images, boxes=as_torchvision(images))
    assert_stores_the_scenes(pool, "torch")


@pytest.mark.parametrize("is_training", [False, True])
def test_load_gives_lists_as_torchvisions_detectors_take_them(pool, is_training):
    loader = ladle.torch.load(
        "pool",
        None,
        5,
        transforms=["random_flip"],
        pad_batch={},
        detection={"box_format": "xyxy"},
        num_classes=CLASSES,
        is_training=is_training,
        unlabeled=True,
        address=pool.address,
    )
    with loader.write_labels(f"load-{is_training}") as writer:
        for images, _ in loader:
            writer.add(images, boxes=as_torchvision(images))
    assert_stores_the_scenes(pool, f"load-{is_training}")


def test_sharded_jax_arrays_in_bfloat16(pool):
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("rows",)), PartitionSpec("rows"))
    loader = ladle.jax.Loader(pool.address, scoring(), sharding=sharding)
    with loader.write_labels("jax") as writer:
        for batch in loader:
            boxes, scores = np.zeros((4, CLASSES, 4)), np.zeros((4, CLASSES))
            for row, found in enumerate(detect(np.asarray(batch["image"]))):
                for box, label in zip(found["boxes"], found["labels"], strict=True):
                    boxes[row, label], scores[row, label] = box, SCORES[label]
            given = {"boxes": boxes, "classes": np.tile(range(CLASSES), (4, 1)), "scores": scores}
            given = {name: each.astype(jax.numpy.bfloat16) for name, each in given.items()}
            writer.add(batch, **jax.device_put(given, sharding))
    assert_stores_the_scenes(pool, "jax")


def test_ragged_tensors_behind_tf_data(pool):
    loader = ladle.tensorflow.Loader(pool.address, scoring(), fields=("image",))
    with loader.write_labels("tf") as writer:
        for (images,) in loader.dataset.prefetch(3):
            found = detect(images.numpy())
            boxes, classes, scores = (
                tf.ragged.constant([np.array(row[key]).tolist() for row in found], ragged_rank=1)
                for key in ("boxes", "labels", "scores")
            )
            writer.add(images, boxes=boxes, classes=classes, scores=scores)
    assert_stores_the_scenes(pool, "tf")
