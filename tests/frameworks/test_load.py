"""ladle.torch.load, beside the DataLoader whose place it takes."""

import pickle

import lightning
import pytest
import timm.data
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms as tv
from torchvision.datasets import ImageFolder

import ladle
from ladle.torch import load
from specs import RECORDS

CLASSES = ["ant", "bee", "cat"]
IMAGES = 23
PLAIN = tv.Compose([tv.Resize((8, 8)), tv.ToTensor()])
RANDOM = tv.Compose([tv.RandomResizedCrop(8), tv.ToTensor()])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each image's red is its number, and its green differs from pixel to pixel."""
    folder = tmp_path_factory.mktemp("insects")
    green = Image.linear_gradient("L").resize((16, 16))
    for i in range(IMAGES):
        (folder / CLASSES[i % 3]).mkdir(exist_ok=True)
        red = Image.new("L", green.size, i)
        Image.merge("RGB", (red, green, red)).save(folder / CLASSES[i % 3] / f"{i}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Keeps one server for all the tests.
        first = load(folder, PLAIN)
        yield folder
        del first


def numbers(batches):
    return [round(float(red) * 255) for images, _ in batches for red in images[:, 0, 0, 0]]


def bits(batches):
    return [(images.numpy().tobytes(), labels.tolist()) for images, labels in batches]


def test_an_evaluation_gives_the_dataloaders_batches(folder):
    transform = tv.Compose([*PLAIN.transforms, tv.Normalize([0.4] * 3, [0.5] * 3)])
    theirs = DataLoader(ImageFolder(folder, transform), 5)
    ours = load(folder, transform, 5, is_training=False)
    assert (len(ours), len(ours.dataset), ours.batch_size) == (len(theirs), IMAGES, 5)
    assert ours.dataset.classes == ours.classes == theirs.dataset.classes
    assert ours.dataset.class_to_idx == theirs.dataset.class_to_idx
    for _ in range(2):
        for (images, labels), expected in zip(ours, theirs, strict=True):
            torch.testing.assert_close(images, expected[0], atol=1.01 / 255 / 0.5, rtol=0)
            torch.testing.assert_close(labels, expected[1])
    assert len(list(load(folder, transform, 5, is_training=False, drop_last=True))) == 4


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("rows", "ranks"), [(5, 1), (23, 1), (4, 2), (5, 2), (2, 3)])
def test_each_loop_is_one_pass_in_a_new_order(folder, rows, ranks, drop_last):
    images = ImageFolder(folder, PLAIN)
    theirs = DataLoader(
        images, rows, sampler=DistributedSampler(images, ranks, 0), drop_last=drop_last
    )
    sizes = [len(labels) for _, labels in theirs]
    loaders = [
        load(folder, PLAIN, rows, drop_last=drop_last, rank=rank, world_size=ranks)
        for rank in range(ranks)
    ]
    orders = set()
    for epoch in range(3):
        seen = []
        for loader in loaders:
            assert (len(loader), len(loader.sampler)) == (len(theirs), len(theirs.sampler))
            assert loader.epoch == epoch
            batches = list(loader)
            assert [len(labels) for _, labels in batches] == sizes
            assert [i % 3 for i in numbers(batches)] == torch.cat([b[1] for b in batches]).tolist()
            seen += numbers(batches)
        assert len(set(seen)) == min(IMAGES, len(seen))
        orders.add(tuple(seen))
    assert len(orders) == 3


def test_less_than_a_batch(folder):
    loader = load(folder, PLAIN, 64)
    assert [sorted(numbers(loader)) for _ in range(2)] == [[*range(IMAGES)]] * 2
    with pytest.raises(ladle.ConfigError, match="23 records, too few for one batch"):
        list(load(folder, PLAIN, 64, drop_last=True))


def test_a_loop_after_one_that_was_left_is_whole(folder):
    loader = load(folder, RANDOM, 5)
    looks = [bits([next(iter(loader))]) for _ in range(2)]
    assert looks[0] != looks[1]
    assert sorted(numbers(loader)) == [*range(IMAGES)]


@pytest.mark.parametrize("is_training", [True, False])
def test_a_loop_inside_another_is_an_error_and_not_an_endless_epoch(folder, is_training):
    loader = load(folder, PLAIN, 5, is_training=is_training)
    outer = iter(loader)
    next(outer)
    assert sorted(numbers(loader)) == [*range(IMAGES)]
    with pytest.raises(ladle.ConfigError, match="another loop over this loader"):
        next(outer)


def test_habits_of_a_dataloaders_script(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    loader = load(f"~/{folder.name}", PLAIN, 5)
    batch = next(iter(loader))
    batch[0] = batch[0].half()
    assert not hasattr(loader.dataset, "targets")
    assert "cannot be read: " in repr(load(folder, PLAIN, labels={"balance": 0.5}))


def test_set_epoch_changes_no_run_and_resumes_one(folder):
    plain = load(folder, RANDOM, 5)
    epochs = [bits(plain) for _ in range(4)]
    for first in (0, 1, 3):
        loader = load(folder, RANDOM, 5)
        next(iter(loader))
        for epoch in range(first, 4):
            loader.sampler.set_epoch(epoch)
            batches = []
            for batch in loader:
                loader.sampler.set_epoch(epoch)
                batches.append(batch)
            assert bits(batches) == epochs[epoch]


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_state_resumes_at_every_step(folder, drop_last):
    loader = load(folder, RANDOM, 7, drop_last=drop_last)
    batches, states = [], []
    for _ in range(3):
        for batch in loader:
            batches.append(batch)
            states.append(loader.state_dict())
    for done, state in enumerate(states, 1):
        resumed = load(folder, RANDOM, 7, drop_last=drop_last)
        resumed.load_state_dict(state)
        resumed = pickle.loads(pickle.dumps(resumed)) if done % 2 else resumed
        assert bits(b for _ in range(resumed.epoch, 3) for b in resumed) == bits(batches[done:])


def test_keywords_reach_the_pipeline_the_source_and_the_dataset(folder, tmp_path):
    train = load(folder, PLAIN, 4, part=[0, 0.7], num_workers=8, pin_memory=True, sampler=None)
    val = load(folder, PLAIN, 4, is_training=False, part=[0.7, 1])
    assert sorted(numbers(train) + numbers(val)) == [*range(IMAGES)]
    assert len(train.dataset) + len(val.dataset) == IMAGES
    assert numbers(load(folder, PLAIN, seed=1)) != numbers(load(folder, PLAIN))
    (tmp_path / "names.txt").write_text("cat\nbee\nant\n")
    named = load(
        {"input_path": folder}, PLAIN, classes_from=tmp_path / "names.txt", dtype="float16"
    )
    assert named.classes == CLASSES[::-1]
    assert next(iter(named))[0].dtype == torch.float16


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"num_worker": 2}, TypeError, "did you mean 'num_workers'"),
        ({"batchsize": 2}, TypeError, "did you mean 'batch_size'"),
        ({"mix_with": {"input_paths": "x"}}, TypeError, "did you mean 'input_path'"),
        ({"mix_with": torch.utils.data.Dataset()}, TypeError, "give the path of its files"),
        ({"collate_fn": list}, ladle.ConfigError, "takes no collate_fn"),
        ({"data_ratio": 3}, ladle.ConfigError, "from mix_with="),
        ({"transforms": ["random_flip"]}, ladle.ConfigError, "gives transforms already"),
        ({"batch_size": 0}, ladle.ConfigError, "at least 1"),
        ({"mix_with": "/missing"}, ladle.NotFoundError, "/missing"),
    ],
)
def test_a_mistake_is_an_error_of_that_line(folder, keywords, error, message):
    with pytest.raises(error, match=message):
        load(folder, PLAIN, **keywords)


def test_a_second_dataset_has_its_share_and_goes_on_across_epochs(folder):
    pool = {"input_path": folder, "unlabeled": True}
    loader = load(folder, PLAIN, 8, mix_with=pool, data_ratio=3, fields=("source", "index"))
    assert (len(loader), len(loader.dataset)) == (12, IMAGES)
    second = []
    for _ in range(2):
        sources, indexes = map(torch.stack, zip(*loader, strict=True))
        assert (sources == torch.tensor([0] * 2 + [1] * 6)).all()
        assert sorted(indexes[:, :2].flatten()[:IMAGES].tolist()) == [*range(IMAGES)]
        second += indexes[:, 2:].flatten().tolist()
    assert all(len(set(second[i * IMAGES :][:IMAGES])) == IMAGES for i in range(6))


def test_a_remote_server_is_given_names_and_never_paths(address, folder):
    assert sum(len(labels) for _, labels in load("d", PLAIN, 8, address=address)) == RECORDS
    for data in (folder, {"input_path": "x"}, {"dataset": "d", "classes_from": "x"}):
        with pytest.raises(ladle.ConfigError, match="one of that server's datasets"):
            load(data, PLAIN, address=address)
    with pytest.raises(ladle.ConfigError, match="unknown dataset"):
        len(load(str(folder), PLAIN, address=address))


def test_mixup_gives_targets_and_a_dict_gives_views(folder):
    mixup = timm.data.Mixup(num_classes=3)
    assert [b[1].shape for b in load(folder, [RANDOM, mixup], 16)] == [(16, 3), (7, 3)]
    small = tv.Compose([tv.RandomResizedCrop(4), tv.ToTensor()])
    for is_training in (True, False):
        *_, (views, labels) = load(
            folder, {"a": RANDOM, "b": [small] * 2}, 16, is_training=is_training
        )
        assert {k: v.shape for k, v in views.items()} == {"a": (7, 3, 8, 8), "b": (7, 2, 3, 4, 4)}
        assert labels.shape == (7,)


def test_repeats_keep_an_epochs_length(folder):
    loader = load(folder, RANDOM, 6, repeats=3)
    epochs = [numbers(loader) for _ in range(2)]
    assert epochs[0] != epochs[1]
    for seen in epochs:
        assert seen == [i for i in dict.fromkeys(seen) for _ in range(3)][:IMAGES]
        assert len(seen) == IMAGES


@pytest.mark.parametrize(
    ("step", "sizes"),
    [(5, [5, 5, 5, 5, 3] + [8, 8, 7] * 2), (7, [5, 5, 5, 5, 3, 5, 5, 8, 5, 8, 8, 7])],
)
def test_a_switch_of_size_keeps_each_loop_one_pass(folder, step, sizes):
    def switched():
        loader = load(folder, [RANDOM, timm.data.Mixup(prob=0, num_classes=3)], 5)
        larger = tv.Compose([tv.RandomResizedCrop(12), tv.ToTensor()])
        loader.switch(transform=larger, batch_size=8, step=step)
        return loader

    loader = switched()
    epochs = [list(loader) for _ in range(3)]
    assert [sorted(numbers(each)) for each in epochs] == [[*range(IMAGES)]] * 3
    batches = [batch for each in epochs for batch in each]
    assert [len(labels) for _, labels in batches] == sizes
    forms = [(images.shape[-1], labels.ndim) for images, labels in batches]
    assert forms == [(8, 2)] * step + [(12, 1)] * (len(sizes) - step)
    resumed = switched()
    resumed.sampler.set_epoch(2)
    assert bits(resumed) == bits(epochs[2])


def test_it_may_be_asked_before_the_process_has_its_rank(folder, monkeypatch):
    loader = load(folder, PLAIN, 4)
    assert len(loader) == 6
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "MASTER_PORT": "1"}.items():
        monkeypatch.setenv(name, value)
    assert [len(labels) for _, labels in loader] == [4, 4, 4]
    assert "23 records), 3 classes; image float32[4, 3, 8, 8]" in repr(loader)
    assert "rank 1 of 2, step 3" in repr(loader)


@pytest.mark.parametrize(("every", "step"), [(1, 3), (1, 5), (1, 7), (None, 5)])
def test_lightning_resumes_it(folder, tmp_path, every, step):
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def training_step(self, batch):
            seen.append(batch)
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    def fit(**options):
        saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=every)
        quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
        trainer = lightning.Trainer(max_epochs=3, callbacks=[saver], **quiet)
        trainer.fit(Model(), load(folder, RANDOM, 5), **options)

    plain = load(folder, RANDOM, 5)
    expected = bits(batch for _ in range(3) for batch in plain)
    seen = []
    fit()
    assert bits(seen) == expected
    seen = []
    fit(ckpt_path=tmp_path / f"step={step}.ckpt")
    assert bits(seen) == expected[step:]
