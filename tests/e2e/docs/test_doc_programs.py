"""The manual's programs and data commands run as they are written."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import ladle
from commands import output_of
from devtools import tfrecord
from devtools.manual import PAGES, ROOT, blocks
from photo_trees import write_tree
from support import jpeg, record, write_config


def write_shards(folder):
    for name in ("imagenet/train-0", "pseudo/train-0", "pool/0"):
        (folder / name).parent.mkdir()
        tfrecord.write_shard(folder / name, [record(jpeg(i), i + 1) for i in range(6)])


def run_one_step(program, **names):
    """The manual's last loop is a training loop, which has no end."""
    exec(program + re.findall(r"(?m)^ +", program)[-1] + "break\n", names)
    return names


def test_the_pseudo_label_loop(serve, tmp_path):
    write_shards(tmp_path)
    # The same, but with small images and without repeating six records 130,000 times.
    config = (
        blocks("yaml", "docs/reference/pseudo-labels.md")[0]
        .replace("224", "96")
        .replace("130000", "9")
    )
    (tmp_path / "config.yaml").write_text(config)
    loop, switches = blocks("python", "docs/reference/pseudo-labels.md")
    address = serve(tmp_path / "config.yaml").address
    names = run_one_step(
        loop,
        ladle=ladle,
        address=address,
        rank=0,
        world_size=1,
        teacher=lambda images: np.eye(1000)[[7] * len(images)],
    )
    assert (names["batch"]["target"][64:].argmax(1) == 7).all()
    shutil.copy(tmp_path / "pool-labels/round-1.labels", tmp_path / "pool-labels/round-2.labels")
    with ladle.Loader(address, "train") as loader:
        exec(switches, {"loader": loader})
        assert next(loader)["source"].sum() == 224


def test_the_distillation_loop(serve, tmp_path):
    write_shards(tmp_path)
    page = "docs/reference/distillation.md"
    config = blocks("yaml", page)[0].replace("384", "12").replace("224", "8")
    (tmp_path / "config.yaml").write_text(config)
    names = run_one_step(
        *blocks("python", page),
        ladle=ladle,
        address=serve(tmp_path / "config.yaml").address,
        rank=0,
        world_size=1,
        teacher=lambda images: np.eye(1000)[np.arange(len(images)) % 50],
    )
    assert (names["batch"]["target"].argmax(1) == names["batch"]["augmentation"]).all()


def test_progressive_resizing(server):
    (switches,) = (block for block in blocks("python") if "global_batch_size=128" in block)
    with ladle.Loader(server.address, "train", start_step=40_000) as loader:
        exec(switches, {"loader": loader})
        assert next(loader)["image"].shape == (128, 288, 288, 3)


def test_the_check_and_pack_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_shards(tmp_path)
    write_tree(tmp_path / "flowers/train")
    write_tree(tmp_path / "birds")
    write_config(tmp_path, {"imagenet": {"input_path": "imagenet/*"}}).rename(
        tmp_path / "config.yaml"
    )
    tfds = tmp_path / "tensorflow_datasets/cifar10/3.0.2"
    tfds.mkdir(parents=True)
    (tfds / "dataset_info.json").write_text(json.dumps({"name": "cifar10"}))
    shutil.copy(tmp_path / "pool/0", tfds / "cifar10-test.tfrecord-00000-of-00001")
    tfrecord.write_shard(tmp_path / "raw.tfrecord", [record(bytes(32 * 32 * 3), 0)])
    (tmp_path / "birds/val_map.txt").write_text(".../daisy/0.jpg\t0\n.../rose/1.jpg\t1\n")
    (tmp_path / "names.txt").write_text("daisy\nrose\n")
    np.save(tmp_path / "x_train.npy", np.zeros((2, 8, 8, 3), np.uint8))
    np.save(tmp_path / "y_train.npy", [0, 1])

    lines = "".join(blocks("sh", "docs/reference/data-formats.md")).splitlines()
    assert len(lines) >= 7
    for line in lines:
        subprocess.run(["bash", "-c", line], cwd=tmp_path, check=True)
        if line.startswith("ladle pack"):
            assert any((tmp_path / line.split()[3]).glob("*-of-*"))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_the_flags_of_each_command_exist(page):
    text = page.read_text().replace("\\\n", "")
    for command, rest in re.findall(r"(?:^|`|\$ )ladle ((?:labels )?[a-z]+)([^`\n]*)", text, re.M):
        usage = output_of(*command.split(), "--help")
        assert f"ladle {command} [OPTIONS]" in usage
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= set(re.findall(r"--[a-z-]+", usage))
