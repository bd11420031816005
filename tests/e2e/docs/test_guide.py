"""The guide's commands, configs and programs run as they are written.

Those that need PyTorch are in tests/frameworks/test_guide_programs.py.
"""

import contextlib
import json
import os
import re
import socket
import subprocess

import ladle
from devtools import buckets
from devtools.annotation_files import coco_object
from devtools.manual import ROOT, blocks
from files import write_files
from photo_trees import write_tree
from support import jpeg

LARGE_DATA, CLUSTER = "docs/guide/large-data.md", "docs/guide/cluster.md"
# Two tasks, one after the other, with the variables that SLURM gives them.
SRUN = """
srun() {
  while [[ $1 == --* ]]; do shift; done
  for task in 0 1; do SLURM_PROCID=$task SLURM_STEP_NUM_TASKS=2 "$@"; done
}
"""


def shell(script):
    return subprocess.check_output(["bash", "-ec", script], text=True, timeout=100)


@contextlib.contextmanager
def serving(script):
    """Runs a script that ends in `ladle serve`, but on a free port of loopback."""
    script = re.sub(r"--(metrics-)?listen \S+", "", script)
    flags = "--listen 127.0.0.1:0 --metrics-listen off --exit-with-stdin"
    with subprocess.Popen(
        ["bash", "-ec", f"{script.strip()} {flags}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            yield next(line for line in server.stdout if "serving on" in line).split()[-1]
        finally:
            server.stdin.close()
            server.wait(100)


def test_first_batches(tmp_path, monkeypatch):
    page = "docs/guide/first-batches.md"
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "photos/train")
    (tmp_path / "config.yaml").write_text(*blocks("yaml", page))
    _, check, preview, serve = blocks("sh", page)  # tests/packaging installs with pip.
    assert "A config to start from" in shell(check)
    shell(preview)
    assert (tmp_path / "preview.png").exists()

    names = {}
    (program,) = blocks("python", page)
    exec(program + "        following = next(loader)\n        break\n", names)
    assert names["images"].shape == (64, 224, 224, 3)
    with serving(serve) as address, ladle.Loader(address, "train") as loader:
        loader.load_state_dict(names["state"])
        assert (next(loader)["image"] == names["following"]["image"]).all()
        assert loader.classes == ["daisy", "rose"]


def test_large_images_are_copied_ahead(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "photos/train", 600, 800)
    (tmp_path / "config.yaml").write_text(blocks("yaml", LARGE_DATA)[0])
    assert re.search(r"copies: 4 ", shell(blocks("sh", LARGE_DATA)[0]))


def test_a_packed_pool_is_served_from_a_bucket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "photos/train")
    shell(re.search(r"`(ladle pack .*)`", (ROOT / LARGE_DATA).read_text())[1])
    (tmp_path / "shards").rename(tmp_path / "photos/pool")
    (tmp_path / "config.yaml").write_text(blocks("yaml", LARGE_DATA)[1])
    with (
        buckets.StandIn(tmp_path) as bucket,
        buckets.pointed_at(bucket.server_port),
        serving(blocks("sh", LARGE_DATA)[1]) as address,
        ladle.Loader(address, "train") as loader,
    ):
        assert set(next(loader)["index"]) == {0, 1, 2, 3}


def test_the_slurm_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "photos/train")
    (tmp_path / "config.yaml").write_text(blocks("yaml", LARGE_DATA)[0])
    secrets, job, trainers = blocks("sh", CLUSTER)[-3:]
    program = blocks("python", CLUSTER)[-1]
    (tmp_path / "train.py").write_text(program + "    print(len(images))\n    break\n")
    shell(secrets)
    assert os.stat("token").st_mode & 0o077 == 0
    with serving(job) as address:
        assert (tmp_path / "address").read_text() == f"{socket.gethostname()}:50051\n"
        (tmp_path / "address").write_text(address)
        assert shell(SRUN + trainers).split() == ["32", "32"]


def test_detection(serve, tmp_path):
    page = "docs/guide/detection.md"
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "annotations": [coco_object(1, 7, 3, [6, 10, 24, 10, 24, 30])],
        "categories": [{"id": 3, "name": "car"}, {"id": 90, "name": "toothbrush"}],
    }
    files = {"config.yaml": blocks("yaml", page)[0].replace("640", "96").encode()}
    for split in ("train2017", "val2017"):
        files[f"coco/{split}/a.jpg"] = jpeg(0)
        files[f"coco/annotations/instances_{split}.json"] = json.dumps(content).encode()
    write_files(tmp_path, files)
    assert "'car'" in shell(f"cd {tmp_path}; {blocks('sh', page)[0]}")
    address = serve(tmp_path / "config.yaml").address
    names = {"ladle": ladle, "address": address, "step": lambda images, targets: None}
    names["detect"] = lambda image: [(names["batch"]["boxes"][0, 0], 3, 1)]
    training, scoring, teaching = blocks("python", page)
    exec(training + "    break\n", names)
    assert [3] in [target["labels"].tolist() for target in names["targets"]]
    exec(scoring, names)
    (result,) = names["results"]
    assert result == {"image_id": 7, "category_id": 3, "bbox": [6, 10, 18, 20], "score": 1}

    write_files(
        tmp_path, {"config.yaml": blocks("yaml", page)[1].encode(), "photos/b.jpg": jpeg(1)}
    )
    names["address"] = serve(tmp_path / "config.yaml").address
    found = {"boxes": [[100, 200, 400, 500]], "labels": [3], "scores": [0.8]}
    exec(teaching, names | {"teacher": lambda images: [found] * len(images)})
    with ladle.Loader(names["address"], "train") as loader:
        assert next(loader)["scores"][8:, 0].max() > 0.7
    assert "'car'" in shell(f"cd {tmp_path}; {blocks('sh', page)[1]}")
    assert len(json.loads((tmp_path / "round-1.json").read_text())["annotations"]) == 1
