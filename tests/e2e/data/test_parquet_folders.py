"""Which Parquet files of a folder make a dataset: its splits, its card and its strays."""

import pytest

from commands import run
from files import dots, write_files
from parquet_files import config, refusal, write, write_dots
from support import pipeline, write_config


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("data/train-0000{}-of-00002.parquet", "data/test-00000-of-00001.parquet"),
        ("data/train-0000{0}-of-00002-5e0{0}ab.parquet", "data/test-00000-of-00001-77c.parquet"),
        ("eval_set/train-0000{}-of-00002.parquet", "eval_set/test-00000-of-00001.parquet"),
        ("data/train/train-0000{}-of-00002.parquet", "data/test/test-00000-of-00001.parquet"),
        ("default/partial-train/000{}.parquet", "default/test/0000.parquet"),
        ("digits-train{}.parquet", "digits-test.parquet"),
    ],
)
def test_a_folder_has_splits(tmp_path, serve, train, test):
    repo = write_files(tmp_path / "repo", {"README.md": b"", ".cache/train-9.parquet": b""})
    for name, value in ((train.format(0), 1), (train.format(1), 2), (test, 3)):
        write_dots(repo / name, value)
    assert "'; set split to one of them" in refusal(tmp_path, "repo")
    splits = {"train": [(1, 1), (2, 0)], "test+train": [(3, 1), (1, 1), (2, 0)]}
    datasets = {f"d{i}": {"input_path": "repo", "split": name} for i, name in enumerate(splits)}
    server = serve(write_config(tmp_path, datasets))
    assert [dots(server, name) for name in datasets] == list(splits.values())


def test_a_folder_with_a_doubt_is_refused(tmp_path):
    write_files(tmp_path / "repo", {"README.md": b"", "banner.png": 1})
    for name in ("small", "large"):
        write_dots(tmp_path / f"repo/{name}/train-00000-of-00002-aa.parquet", 1)
    assert "may be different configs; set input_path to one of" in refusal(tmp_path, "repo")
    assert "has only 1 of its 2 shards" in refusal(tmp_path, "repo/small")
    write_dots(tmp_path / "repo/small/train-00000-of-00002-bb.parquet", 2)
    assert "are the same shard" in refusal(tmp_path, "repo/small")


def test_files_of_other_names_are_no_part_of_train(tmp_path, serve):
    for value, name in enumerate(
        ("repo/data", "repo/holdout", "spark/part-00000-a", "spark/part-00001-b")
    ):
        write_dots(tmp_path / f"{name}.parquet", value)
    assert "unknown split 'train'" in refusal(tmp_path, "repo", split="train")
    assert "holds the splits 'data', 'holdout'" in refusal(tmp_path, "repo")
    assert dots(serve(config(tmp_path, "repo", split="data")), "d") == [(0, 0)]
    assert dots(serve(config(tmp_path, "spark", split="train")), "d") == [(2, 0), (3, 1)]


CARD = """---
license: mit
configs:
- config_name: small
  data_files:
  - split: train
    path: [x/one*, "x/**/two.parquet"]
  - {split: test, path: x/train.parquet}
  - {split: extra, path: z/*}
- config_name: large
  data_dir: y
  default: true
- config_name: single
  data_files: x/one.parquet
pretty_name: "Dots: a slip
---
configs: of no concern
"""


def test_the_card_says_where_subsets_and_splits_lie(tmp_path, serve):
    names = ("x/one", "x/p/q/r/two", "x/train", "y/train", "y/test")
    for value, name in enumerate(names):
        write_dots(tmp_path / f"repo/{name}.parquet", value)
    card = tmp_path / "repo/README.md"
    card.write_text(CARD, newline="\r\n")
    choices = [
        {"subset": "small", "split": "train"},
        {"subset": "small", "split": "test"},
        {"split": "test"},
        {"subset": "single"},
    ]
    datasets = {f"d{i}": {"input_path": "repo", **more} for i, more in enumerate(choices)}
    server = serve(write_config(tmp_path, datasets))
    assert [[value for value, _ in dots(server, d)] for d in datasets] == [[0, 1], [2], [4], [0]]
    assert "did you mean 'small'" in refusal(tmp_path, "repo", subset="smal")
    assert "'z/*', which matches no" in refusal(tmp_path, "repo", subset="small", split="extra")
    assert "remove subset" in refusal(tmp_path, "repo/y", subset="large")
    assert "subset is for a folder" in refusal(tmp_path, "repo/y/*", subset="large")
    card.write_text(CARD.replace("  default: true\n", ""))
    assert "choose one, as in `subset: large`" in refusal(tmp_path, "repo")
    card.write_text(CARD.replace("path: z/*", "paths: z"))
    assert "README.md:9: " in refusal(tmp_path, "repo")


def test_a_picture_for_the_card_is_not_the_dataset(tmp_path, serve):
    write_files(tmp_path / "repo", {"README.md": b"", "assets/banner.png": 9})
    write_dots(tmp_path / "repo/data/train.parquet", 1, 2)
    assert dots(serve(config(tmp_path, "repo")), "d") == [(1, 1), (2, 0)]


def test_a_table_beside_class_folders_is_not_the_dataset(tmp_path, serve):
    write_files(tmp_path / "tree", {"a/1.png": 1, "b/2.png": 2})
    write(tmp_path / "tree/notes.parquet", {"file": ["a/1.png"]})
    assert dots(serve(config(tmp_path, "tree")), "d") == [(1, 0), (2, 1)]


def test_a_dump_finds_a_gap_in_the_chosen_split_alone(tmp_path):
    for name in ("train-00000-of-00002", "test-00000-of-00001"):
        write_dots(tmp_path / f"{name}.parquet", 1, 2)

    def dump(split):
        dataset = {"input_path": "*.parquet", "split": split}
        return run("dump", write_config(tmp_path, {"d": dataset}, {"p": pipeline("d")}), "p")

    assert "train-00001-of-00002.parquet is missing" in dump("train").stderr
    assert dump("test").returncode == 0
