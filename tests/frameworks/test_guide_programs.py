"""The PyTorch programs of the README and the guide run as they are written."""

import pytest
import torch
from torchvision.transforms import v2

import ladle.torch
from devtools.manual import blocks
from photo_trees import write_tree
from support import jpeg


def recipe(crop):
    return v2.Compose([crop, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


def sure_of(label):
    """A model that gives every image this one of two classes."""
    return lambda images: 9 * torch.eye(2)[[label] * len(images)]


@pytest.fixture
def names(tmp_path, monkeypatch):
    """What the programs leave to the reader. `steps` collects the batches that they train on."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_tree(tmp_path / "photos/train", count=20)
    (tmp_path / "photos/unlabeled").mkdir()
    for i in range(5):
        (tmp_path / f"photos/unlabeled/{i}.jpg").write_bytes(jpeg(100 + i))
    steps = []
    names = {
        "torch": torch,
        "epochs": 2,
        "transform": recipe(v2.RandomResizedCrop(16)),
        "larger_transform": recipe(v2.RandomResizedCrop(24)),
        "eval_transform": recipe(v2.CenterCrop(16)),
        "model": torch.nn.Linear(1, 1),
        "teacher": sure_of(1),
        "student": sure_of(0),
        "train_step": lambda *batch: steps.append(batch),
        "steps": steps,
    }
    yield names
    for each in names.values():
        if isinstance(each, ladle.torch.Dataset):
            each.close()
    if "server" in names:
        names["server"].stop()


def test_the_readme(names):
    port, self_training = blocks("python", "README.md")
    exec(port, names)
    ((images, labels),) = names["steps"]
    assert (images.shape, labels.sum()) == ((20, 3, 16, 16), 10)
    exec(self_training, names)
    assert next(iter(names["student"]))[1][16:].tolist() == [1] * 48


def test_from_a_pytorch_script(names, capsys):
    port, validate, resume, switch, translate = blocks("python", "docs/guide/pytorch.md")
    exec(port, names)
    assert len(names["steps"]) == 2
    exec(validate, names)
    assert len(names["train"].dataset) + sum(len(labels) for _, labels in names["val"]) == 20
    names["epochs"] = 3
    exec(resume, names)
    assert len(names["steps"]) == 3
    exec(switch, names)
    assert next(iter(names["loader"]))[0].shape == (20, 3, 24, 24)
    exec(translate, names)
    assert "random_resized_crop" in capsys.readouterr().out


def test_self_training(names, tmp_path):
    page = "docs/guide/self-training.md"
    (tmp_path / "config.yaml").write_text(*blocks("yaml", page))
    score, train, again = blocks("python", page)
    exec(score + train, names)
    assert [labels[16:].tolist() for _, labels in names["steps"]] == [[1] * 48] * 2
    exec(again, names)
    assert next(iter(names["loader"]))[1][16:].tolist() == [0] * 48

    names["confident"]["labels"] |= {"per_class": 500, "balance": True}
    more = 'soft_targets={}, fields=("image", "target"), data_ratio'
    exec(train.partition("\n")[2].replace("data_ratio", more), names)
    assert names["steps"][-1][1].shape == (64, 2)


def test_a_growing_pool(names, tmp_path):
    page = "docs/guide/self-training.md"
    (tmp_path / "config.yaml").write_text(*blocks("yaml", page))
    exec("".join(blocks("python", page)[:2]), names)
    (tmp_path / "photos/unlabeled/+new.jpg").write_bytes(jpeg(200))
    names["teacher"] = sure_of(0)
    reload, *take_up = blocks("python", "docs/guide/growing-pool.md")
    exec(reload, names)
    assert [labels[16:].tolist() for _, labels in names["loader"]] == [[1] * 48] * 2
    exec("".join(take_up), names)
    assert sorted(next(iter(names["loader"]))[1][16:].tolist()) == [0] * 8 + [1] * 40


def test_under_srun_with_a_list_of_servers(names, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    names["server"] = ladle.serve({"datasets": {"photos": {"input_path": "photos/train"}}})
    for data, more in ("photos/train", {}), ("photos", {"address": [names["server"].address]}):
        with ladle.torch.load(data, names["transform"], rank="auto", **more) as loader:
            assert [len(labels) for _, labels in loader] == [10]


def test_distillation(names):
    def teacher(images):
        """Judges by the middle of the crop, which is about the same at any size."""
        side = images.shape[-1]
        middle = images[:, 0, side // 4 : -side // 4, side // 4 : -side // 4].mean((1, 2))
        return torch.stack([middle, 1 - middle], 1).clamp(min=1e-6).log()

    names["teacher"] = teacher
    score, train = blocks("python", "docs/guide/distillation.md")
    exec(score + train, names)
    assert len(names["crops"].dataset) == 20 * 50
    assert len(names["steps"]) == 2
    for images, targets in names["steps"]:
        assert (targets - teacher(images).exp()).abs().max() < 0.01


def test_a_resumed_script_skips_to_the_same_fixed_augmentations(names):
    options = {"num_augmentations": 4, "fields": ("image", "augmentation")}
    names["whole"], names["skipping"] = (
        ladle.torch.load("photos/train", names["transform"], 16, **options) for _ in range(2)
    )
    epochs = [batch for _ in range(6) for batch in names["whole"]][::2]
    assert [numbers.unique().tolist() for _, numbers in epochs] == [[0], [1], [2], [3], [0], [1]]
    names["skipping"].set_epoch(5)
    assert all(map(torch.equal, next(iter(names["skipping"])), epochs[5]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_embeddings_keep_their_precision(names, dtype):
    data = {"input_path": "photos/train", "labels_dir": "teachers", "num_augmentations": 2}
    crops = names["crops"] = ladle.torch.load(data, names["transform"], is_training=False)
    with crops.write_labels("features") as writer:
        for batch in crops:
            writer.add(batch, embedding=batch[0][:, 0, 0].to(dtype))
    options = {"labels": {"version": "features"}, "fields": ("image", "embedding")}
    names["loader"] = ladle.torch.load(data, names["transform"], **options)
    images, embedding = next(iter(names["loader"]))
    assert embedding.dtype == dtype
    assert torch.equal(embedding, images[:, 0, 0].to(dtype))
