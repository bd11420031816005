import contextlib
import gc
import pickle
import sys
import threading
from itertools import islice
from types import SimpleNamespace

import ml_dtypes
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import ladle
import ladle.torch
from ladle.torch import Dataset
from specs import FORMATS, NAMES, ODD_FIELDS, RECORDS, assert_same, in_format, indexes, plain


def as_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize("settings", [*FORMATS, {"dtype": "float64"}], ids=str)
@pytest.mark.parametrize("shared", ["0", "1"])
def test_tensors_hold_the_plain_loaders_bits(address, settings, on_host, shared, monkeypatch):
    expected = plain(address, steps=3, overrides=in_format(settings))
    monkeypatch.setenv("LADLE_SHARED_MEMORY", shared)
    monkeypatch.setattr(ladle.torch, "_finishes_on_host", lambda _: on_host)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with Dataset(address, "train", overrides=in_format(settings)) as dataset:
        batches = list(islice(dataset, 3))
    for ours, theirs in zip(batches, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for name in ours:
            assert_same(as_numpy(ours[name]), theirs[name])


def test_only_bytes_go_to_another_device(address, monkeypatch):
    moved, move = [], torch.Tensor.to

    def recording(tensor, target, **options):
        if tensor.is_cpu and tensor.ndim == 4:
            moved.append(tensor.dtype)
        return move(tensor, target, **options)

    monkeypatch.setattr(torch.Tensor, "to", recording)
    with Dataset(address, "train", device="meta", overrides={"dtype": "bfloat16"}) as dataset:
        batch = next(dataset)
    assert moved == [torch.uint8]
    assert all(tensor.is_meta for tensor in batch.values())
    assert (batch["image"].dtype, batch["image"].shape) == (torch.bfloat16, (8, 12, 16, 3))


@pytest.fixture
def gpus(monkeypatch):
    """Stand-ins for CUDA's calls, which note what is pinned and copied. See also test_gpu.py."""
    gpus = SimpleNamespace(current=0, blocks=[], copies=[], pinned_by=set())
    context, empty, move = threading.local(), torch.empty, torch.Tensor.to

    @contextlib.contextmanager
    def device(gpu):
        context.gpu = gpu
        yield
        del context.gpu

    def allocate(*size, pin_memory=False, **options):
        block = empty(*size, **options)
        if pin_memory:
            gpus.blocks.append((context.gpu, block.untyped_storage()))
        return block

    def pin(tensor):
        gpus.pinned_by.add(threading.current_thread())
        return tensor.clone()

    def to(tensor, target, non_blocking=False):
        if isinstance(target, torch.dtype):
            return move(tensor, target)
        gpus.copies.append((tensor, gpus.current if target.index is None else target.index))
        assert non_blocking
        return tensor.clone()

    monkeypatch.setattr(torch.cuda, "current_device", lambda: gpus.current)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.Tensor, "to", to)
    return gpus


def test_images_are_received_into_the_pinned_storage_that_the_gpu_copies_from(address, gpus):
    with Dataset(address, "train", device="cuda:3", fields=("image", "label")) as dataset:
        image, _ = next(dataset)
    assert_same(image.numpy(), plain(address, steps=1)[0]["image"])
    pixels, target = gpus.copies[0]
    assert [gpu for gpu, each in gpus.blocks if each is pixels.untyped_storage()] == [target] == [3]
    assert gpus.pinned_by == {threading.current_thread()}


def test_the_gpu_is_chosen_as_late_as_lightning_chooses_it(address, gpus):
    with Dataset(address, "train", device="cuda", fields=("label",), steps_per_epoch=5) as dataset:
        assert len(dataset) == 5
        for gpus.current in (2, 1):
            next(dataset)
    assert [gpu for _, gpu in gpus.copies] == [2, 1]
    assert {gpu for gpu, _ in gpus.blocks} == {2}


def test_text_and_varying_fields(address):
    with Dataset(address, "train", overrides=ODD_FIELDS) as dataset:
        batch = next(iter(DataLoader(dataset)))
    assert batch["name"] == [NAMES[i] for i in batch["index"]]
    assert sorted(batch["label_unique"].tolist()) == batch["label"].unique().tolist()


def test_lengths(address):
    assert len(Dataset(address, "eval")) == 3
    assert len(Dataset(address, "train", overrides={"num_steps": 7})) == 7
    assert len(DataLoader(Dataset(address, "train", steps_per_epoch="pass"))) == 3
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(Dataset(address, "train"))


def test_epochs_go_on_from_each_other_and_are_whole_after_a_break(address):
    with Dataset(address, "train", steps_per_epoch=4) as dataset:
        epochs = [list(dataset), list(islice(dataset, 1)), list(dataset)]
    assert list(map(len, epochs)) == [4, 1, 4]
    assert indexes(b for epoch in epochs for b in epoch) == indexes(plain(address, steps=9))


def test_padding_is_left_out_unless_valid_is_there(address):
    for device in ("cpu", "meta"):
        with Dataset(address, "eval", fields=("image", "index"), device=device) as dataset:
            for _ in range(2):
                assert [(len(a), len(b)) for a, b in dataset] == [(8, 8), (8, 8), (5, 5)]
    with Dataset(address, "eval", fields=("index", "valid")) as dataset:
        assert [(len(a), b.sum()) for a, b in dataset] == [(8, 8), (8, 8), (8, 5)]
    views = {"transforms": [], "views": {"small": {"transforms": [{"resize": {"size": 4}}]}}}
    with Dataset(address, "eval", fields=("small", "label"), overrides=views) as dataset:
        assert sum(len(image) for image, _ in dataset) == RECORDS


@pytest.mark.parametrize(
    ("pipeline", "options", "cause"),
    [
        ("train", {"fields": ("image", "labels")}, "no 'labels', only .*label"),
        ("train", {"rank": 1}, "both rank and world_size"),
        ("train", {"steps_per_epoch": 0}, "steps_per_epoch is 0"),
        ("train", {"steps_per_epoch": "epoch"}, "or 'pass'"),
        ("eval", {"steps_per_epoch": 2}, "evaluation takes no"),
    ],
)
def test_mistakes_are_named(address, pipeline, options, cause):
    with pytest.raises(ladle.ConfigError, match=cause):
        next(Dataset(address, pipeline, **options))


def test_arguments_are_taken_at_once_though_it_connects_later(address):
    overrides = {"transforms": [{"resize": {"size": 4}}]}
    dataset = Dataset(address, "train", overrides=overrides)
    overrides["transforms"][0]["resize"]["size"] = 6
    assert next(dataset)["image"].shape == (8, 4, 4, 3)
    with pytest.raises(TypeError, match="num_workers"):
        Dataset(address, "train", num_workers=4)


@pytest.mark.parametrize("fields", [None, ("index",)])
@pytest.mark.parametrize("wrapper", [DataLoader, StatefulDataLoader])
def test_a_dataloader_adds_no_axis(address, wrapper, fields):
    with Dataset(address, "train", fields=fields) as dataset:
        for options in ({}, {"batch_size": None}):
            assert next(iter(wrapper(dataset, **options)))[0 if fields else "index"].shape == (8,)
        with pytest.raises(ladle.ConfigError, match="batch_size=None"):
            next(iter(wrapper(dataset, batch_size=2)))


@pytest.mark.parametrize(
    ("wrapper", "method"),
    [(DataLoader, "fork"), (StatefulDataLoader, "fork"), (DataLoader, "spawn")],
)
def test_workers_say_what_to_change(address, wrapper, method):
    with Dataset(address, "train") as dataset:
        first = next(dataset)
        with pytest.raises(ladle.ConfigError, match="num_workers=0"):
            next(iter(wrapper(dataset, num_workers=1, multiprocessing_context=method)))
        assert indexes([first, next(dataset)]) == indexes(plain(address, steps=2))


def test_accelerate_may_not_split_a_ranks_batches_or_hide_its_reading_ahead(address):
    # A stand-in for its module, which is known by name.
    accelerate = {"__name__": "accelerate.data_loader"}
    exec("def call(function): return function()", accelerate)
    with pytest.raises(ladle.ConfigError, match="out of prepare"):
        accelerate["call"](DataLoader(Dataset(address, "train", rank=0, world_size=2)).__iter__)
    with Dataset(address, "train") as dataset:
        next(accelerate["call"](DataLoader(dataset).__iter__))
        with pytest.raises(ladle.ConfigError, match="reads ahead"):
            dataset.state_dict()
        assert accelerate["call"](dataset.state_dict) == dataset.state_dict(1)


@pytest.mark.parametrize("consumed", range(8))
def test_stateful_dataloader_resumes_at_every_step(address, consumed):
    def make():
        return StatefulDataLoader(Dataset(address, "train", steps_per_epoch=3), batch_size=None)

    first = make()
    before = list(islice((batch for _ in range(3) for batch in first), consumed))
    second = make()
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    epochs = [list(second) for _ in range(consumed // 3, 3)]
    assert len(epochs[0]) == 3 - consumed % 3
    after = [batch for epoch in epochs for batch in epoch]
    assert indexes(before + after) == indexes(plain(address, steps=9))


def test_a_copy_goes_on_with_the_position_and_the_switches(address):
    with Dataset(address, "mixed") as dataset:
        next(dataset)
        dataset.switch(data_ratio=3, step=2)
        with pickle.loads(pickle.dumps(dataset)) as copy:
            assert [len(batch["strong"]) for batch in islice(copy, 2)] == [8, 12]
            assert copy.describe()["fields"]["strong"]["shape"][0] == 12
            assert copy.wait_seconds > 0


def test_the_rank_is_followed_when_it_comes_late(address, monkeypatch):
    with Dataset(address, "train") as dataset:
        batches = iter(dataset)
        assert dataset.describe()["fields"]["index"]["shape"] == (8,)
        with monkeypatch.context() as group:
            group.setattr(torch.distributed, "is_initialized", lambda: True)
            group.setattr(torch.distributed, "get_rank", lambda: 1)
            group.setattr(torch.distributed, "get_world_size", lambda: 2)
            first = next(batches)
        ours = [first, next(batches)]
    assert indexes(ours) == indexes(plain(address, steps=2, rank=1, world_size=2))


def test_torchrun_gives_the_rank_before_there_is_a_group(address, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    for options in ({}, {"rank": 0, "world_size": 2}):
        expected = plain(address, steps=1, **options or {"rank": 3, "world_size": 4})
        assert indexes([next(Dataset(address, "train", **options))]) == indexes(expected)


def test_a_dropped_dataset_frees_its_stream(address):
    before = set(threading.enumerate())
    dataset = Dataset(address, "train")
    next(iter(dataset))
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "ladle-prefetch")
    del dataset
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()
