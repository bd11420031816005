"""The adapters follow switches of shapes and batch sizes, and finish views that have a count."""

import json
import pickle
from itertools import islice

import jax
import numpy as np
import pytest
import tensorflow as tf
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle
import ladle.jax
import ladle.tensorflow
import ladle.torch
from specs import CROP, RECORDS, assert_same, indexes, plain
from support import NORMALIZE

LARGER = {"transforms": [{"random_crop": {"size": 20}}, NORMALIZE], "global_batch_size": 4}
MIXUP = {"batch_transforms": [{"mixup_and_cutmix": {}}]}


def opened(kind, address, pipeline="train", **options):
    if kind == "jax":
        sharding = NamedSharding(Mesh(np.array(jax.devices()), "data"), PartitionSpec("data"))
        return ladle.jax.Loader(address, pipeline, sharding=sharding, **options)
    adapter = ladle.torch.Dataset if kind == "torch" else ladle.tensorflow.Loader
    return adapter(address, pipeline, **{"fields": None, **options})


@pytest.fixture(params=[True, False], ids=["finished on the host", "finished on the device"])
def either_finish(request, monkeypatch):
    for module in (ladle.torch, ladle.jax):
        monkeypatch.setattr(module, "_finishes_on_host", lambda _: request.param)


@pytest.mark.parametrize("kind", ["torch", "jax", "tensorflow"])
def test_batches_change_shape_at_the_switch(address, kind, either_finish):
    batches = []
    for loader in (ladle.Loader(address, "train"), opened(kind, address)):
        with loader:
            loader.switch(step=2, **LARGER)
            batches.append(list(islice(getattr(loader, "dataset", loader), 4)))
    for theirs, ours in zip(*batches, strict=True):
        assert_same(np.asarray(ours["image"]), theirs["image"])
    assert batches[1][2]["image"].shape == (4, 20, 20, 3)


@pytest.mark.parametrize("layout", ["hwc", "chw"])
@pytest.mark.parametrize("kind", ["torch", "jax", "tensorflow"])
def test_a_counted_view_is_finished_as_the_server_would(address, kind, layout, either_finish):
    views = {"local": {"count": 3, "transforms": [CROP, NORMALIZE]}}
    overrides = {"transforms": [], "views": views, "layout": layout}
    with opened(kind, address, overrides=overrides) as loader:
        ours = next(iter(getattr(loader, "dataset", loader)))["local"]
    # The server finishes a field that a batch op reads.
    overrides["batch_transforms"] = [{"duplicate": {"field": "local", "to": "copy"}}]
    assert_same(np.asarray(ours), plain(address, steps=1, overrides=overrides)[0]["local"])


@pytest.mark.parametrize("seed", range(6))
def test_an_epoch_stays_one_pass_and_resumes_at_any_step(address, seed):
    rng = np.random.default_rng(seed)

    def fresh():
        return ladle.torch.Dataset(address, "train", steps_per_epoch="pass")

    epochs, states = [], []
    with fresh() as dataset:
        for step in rng.integers(1, 12, size=3):
            dataset.switch(step=int(step), global_batch_size=int(rng.integers(2, 12)))
        for _ in range(5):
            length, batches = len(dataset), []
            for batch in dataset:
                batches.append(batch)
                state = json.loads(json.dumps(dataset.state_dict()))
                states.append((state, pickle.dumps(dataset), len(epochs), len(batches)))
            rows = [len(batch["index"]) for batch in batches]
            assert sum(rows[:-1]) < RECORDS <= sum(rows)
            assert len(rows) == length
            epochs.append(indexes(batches))
    for state, pickled, epoch, done in states[: -len(epochs[-1])]:
        is_over = done == len(epochs[epoch])
        with fresh() as dataset:
            dataset.load_state_dict(state)
            assert len(dataset) == len(epochs[epoch + is_over])
            assert indexes(dataset) == (epochs[epoch + 1] if is_over else epochs[epoch][done:])
        assert len(pickle.loads(pickled)) == len(epochs[epoch + is_over])


def test_a_switch_within_a_loop_moves_its_end_unless_that_is_a_number_of_steps(address):
    for steps_per_epoch, expected in (("pass", [8, 4, 4, 4, 4]), (3, [8, 4, 4])):
        with ladle.jax.Loader(address, "train", steps_per_epoch=steps_per_epoch) as loader:
            rows = []
            for batch in loader:
                rows.append(len(batch["index"]))
                loader.switch(global_batch_size=4)
        assert rows == expected


def test_a_switch_may_not_remove_a_field_that_the_trainer_takes(address):
    with ladle.torch.Dataset(address, "train", fields=("image", "label")) as dataset:
        with pytest.raises(ladle.ConfigError, match=r"from step 1 on.* no 'image'"):
            dataset.switch(step=1, transforms=[CROP], views={"a": {}})
        assert len(list(islice(dataset, 2))) == 2


def test_tf_data_leaves_open_the_extents_that_a_switch_changes(address):
    with ladle.tensorflow.Loader(address, "train") as loader:
        stale = loader.dataset
        loader.switch(step=1, transforms=LARGER["transforms"])
        assert loader.dataset.element_spec[0].shape.as_list() == [8, None, None, 3]
        with pytest.raises(tf.errors.OpError, match="step 1 has other shapes"):
            list(stale.take(2))
        assert loader.dataset.element_spec[0].shape.as_list() == [8, 20, 20, 3]
        assert loader.step == 1


def test_tf_data_refuses_a_change_of_type_and_names_the_way_round(address):
    with ladle.tensorflow.Loader(address, "train", overrides=MIXUP) as loader:
        loader.switch(step=1, batch_transforms=[{"mixup_and_cutmix": {"prob": 0}}])
        assert [labels.shape for _, labels in loader.dataset.take(2)] == [(8, 3)] * 2
        loader.switch(step=5, batch_transforms=[])
        with pytest.raises(ladle.ConfigError, match="'label' is float32 before step 5 and int"):
            _ = loader.dataset
