"""COCO, YOLO and VOC, read where they lie, and boxes in columns."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import ladle
import parquet_files
from commands import output_of, run
from devtools import tfrecord
from devtools.annotation_files import coco_object, voc_xml
from files import write_files
from object_files import (
    BOXES,
    SCENES,
    WRITERS,
    classes_of,
    coco,
    detect,
    objects_of,
    outline,
    photos_in,
    rectangle,
    write_coco,
    write_voc,
)
from support import column, digest, jpeg, pipeline, read, take, write_config


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_read_chosen_from_checked_and_packed(serve, tmp_path, kind):
    WRITERS[kind](tmp_path / "in")
    report = output_of("check", "in", cwd=tmp_path)
    assert f"file_type: {kind}\n" in report
    assert "objects: 3, in 2 classes" in report
    write_files(tmp_path, {"far/config.yaml": report[report.index("# A config") :].encode()})
    assert "detection: {}" in report
    assert "would refuse: 0" in output_of("check", tmp_path / "far/config.yaml")
    output_of("pack", "in", "packed", cwd=tmp_path)
    datasets = {
        "d": {"input_path": "in"},
        "small": {"input_path": "in", "max_side": 24},
        "packed": {"input_path": "packed"},
    }
    server = serve(write_config(tmp_path, datasets))

    assert objects_of(server, detect()) == BOXES
    names = classes_of(server, "d")
    assert names == (["", "", "cat", "", "", "dog"] if kind == "coco" else ["cat", "dog"])
    classes = objects_of(server, detect(), "classes")
    assert [[names[c] for c in row] for row in classes] == [["cat", "dog"], [], ["dog"]]
    assert objects_of(server, detect("small")) == [(np.array(b) / 2).tolist() for b in BOXES]
    with_objects = {"where": {"objects/count": {"min": 1}}}
    assert objects_of(server, detect(source=with_objects)) == [BOXES[0], BOXES[2]]

    def by_id(dataset, **source):
        spec = detect(dataset, source=source, include_mask=kind != "voc")
        return {str(batch["source_id"][0]): batch for batch in read(server, spec)}

    ours, repacked = by_id("d"), by_id("packed")
    assert list(ours) == (["100", "101", "102"] if kind == "coco" else ["0", "1", "2"])
    for (name, batch), boxes in zip(ours.items(), BOXES, strict=True):
        for field in batch.keys() - {"index", "source_id"}:
            assert np.allclose(batch[field], repacked[name][field], atol=1e-4), field
        for mask, box in zip(batch.get("masks", [[]])[0], boxes, strict=False):
            assert (mask == rectangle(*box)).all()
    assert classes_of(server, "packed")[classes[0][1]] == "dog"
    part = [0, 0.99]
    assert by_id("d", part=part).keys() == by_id("packed", part=part).keys()
    with pytest.raises(ladle.NotFoundError, match="detection"):
        read(server, pipeline("d"), 1)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_run_resumes_on_moved_files_but_not_on_changed_boxes(serve, tmp_path, kind):
    WRITERS[kind](tmp_path / "in")
    spec = pipeline("d", 2, ["random_flip"], detection={})
    config = write_config(tmp_path, {"d": {"input_path": "in"}})
    with ladle.Loader(serve(config).address, spec) as loader:
        take(loader, 1)
        state = loader.state_dict()
        expected = digest(take(loader, 3))

    def resumed(folder):
        server = serve(write_config(tmp_path, {"d": {"input_path": folder}}))
        with ladle.Loader(server.address, spec) as loader:
            loader.load_state_dict(state)
            return digest(take(loader, 3))

    shutil.copytree(tmp_path / "in", tmp_path / "moved")
    assert resumed("moved") == expected
    # The cache has the old boxes of these very files.
    WRITERS[kind](tmp_path / "in", [*SCENES[:2], [("dog", [18, 20, 36, 40])]])
    with pytest.raises(ladle.MismatchError, match="annotations"):
        resumed("in")


def test_coco_as_other_tools_write_it(serve, tmp_path):
    plain = coco()
    odd = {"info": {"note": '"images": [{ \\', "tags": [[], {}]}} | dict(reversed(coco().items()))
    for each in odd["annotations"]:
        each |= {
            "bbox": list(map(str, each["bbox"])),
            "image_id": str(each["image_id"]),
            "score": 0.5,
        }
    odd["annotations"][1] |= {"iscrowd": True, "segmentation": []}
    odd["annotations"].append(coco_object(9, 999, 2, outline(0, 0, 9, 9)))
    text = b"\xef\xbb\xbf" + json.dumps(odd, indent="\t").replace("\n", "\r\n").encode()
    files = {"odd.json": text, "names.txt": b"dog\nbird\ncat\n"} | photos_in("pictures")
    files |= {"none/test.json": json.dumps({"images": plain["images"]}).encode()} | photos_in(
        "none"
    )
    for split in ("train", "valid"):
        files |= photos_in(f"rf/{split}") | {
            f"rf/{split}/_annotations.coco.json": json.dumps(plain).encode()
        }
    write_files(tmp_path, files)
    datasets = {
        "odd": {"input_path": "odd.json", "image_path": "pictures/{file_name}"},
        "lost": {"input_path": "odd.json"},
        "none": {"input_path": "none/test.json"},
        "which": {"input_path": "rf"},
        "both": {
            "input_path": "rf",
            "split": "train+valid",
            "decoder": {"contiguous_classes": True},
        },
        "listed": {"input_path": "rf/valid", "classes_from": "names.txt"},
    }
    server = serve(write_config(tmp_path, datasets))
    assert objects_of(server, detect("odd")) == BOXES
    assert objects_of(server, detect("odd"), "is_crowd")[0] == [False, True]
    assert objects_of(server, detect("odd"), "scores")[2] == [0.5]
    assert objects_of(server, detect("both"), "classes") == [[0, 1], [], [1]] * 2
    assert objects_of(server, detect("listed"), "classes") == [[2, 0], [], [0]]
    assert objects_of(server, detect("none", source={"unlabeled": True})) == [[]] * 3
    mixed = detect() | {"sources": [{"dataset": "odd"}, {"dataset": "listed"}]}
    for spec, message in (
        (detect("lost"), "no usual place.*image_path"),
        (detect("none"), "no 'annotations'.*unlabeled"),
        (detect("which"), "holds the splits 'train', 'valid'"),
        (detect("odd", include_mask=True), "mask 1: the object has none"),
        (mixed, "'dog' is class 5 in one and 0 in the other; give both the same classes_from"),
    ):
        with pytest.raises(ladle.LadleError, match=message):
            read(server, spec)


def test_check_names_the_faults_of_a_coco_file(tmp_path):
    def report(change):
        content = coco()
        change(content)
        write_coco(tmp_path, content=content)
        result = run("check", tmp_path / "annotations/instances_train2017.json")
        assert result.returncode == 1
        return result.stdout + result.stderr

    def first(**fields):
        return report(lambda content: content["annotations"][0].update(fields))

    assert "0.jpg: annotation '0': its bbox is not a list of four" in first(bbox=[1, 2, 3])
    assert "which is inside out" in first(bbox=[9, 9, -3, 3])
    assert "of class 3, which is none of the dataset's 2" in first(category_id=3)
    assert "its runs have 9 pixels" in first(segmentation={"size": [40, 48], "counts": [4, 5]})
    assert "mask 0: its segmentation is neither" in first(segmentation=[[1, 2, 3]])
    assert "drawn on an image of 80x48" in report(lambda c: c["images"][0].update(height=80))
    assert "has the same id" in report(lambda c: c["images"][1].update(id=100))
    write_files(tmp_path, {"cut.json": json.dumps(coco()).encode()[:300]})
    assert "byte 300: the JSON is cut off" in run("check", tmp_path / "cut.json").stderr


def test_yolo_as_other_tools_write_it(serve, tmp_path):
    box = b"1 0.5 0.5 0.5 0.25"
    files = photos_in("train/images") | photos_in("valid/images", 1) | photos_in("pose/images", 1)
    files |= {
        "data.yaml": b"path: /gone/set\ntrain: ../train/images\nval: val.txt\ntest:\nnc: 2\n",
        "val.txt": b"./valid/images/0.jpg\r\n\r\n",
        "train/labels/0.txt": b"\xef\xbb\xbf" + box + b"\r\n\r\n" + box + b"\r\n",
        "train/labels/1.txt": box + b" 0.75\n",
        "train/labels/2.txt": box + b"\n0.0\t0.25 0.25 0.5 0.5\n",
        "train/labels/confidence-2.txt": b"0.5\n0.25\n",
        "valid/labels/0.txt": box + b"\n1 0,5 0,5 0,5 0,5\n",
        "pose/data.yaml": b"train: images\nkpt_shape: [2, 2]\nnames: {0: cat, 1: dog}\n",
        "pose/labels/0.txt": box + b" 0.1 0.1 0.9 0.9\n",
    }
    write_files(tmp_path, files)
    datasets = {name: {"input_path": "data.yaml", "split": name} for name in ("train", "val")}
    datasets |= {"which": {"input_path": "."}, "pose": {"input_path": "pose"}}
    server = serve(write_config(tmp_path, datasets))
    middle = [12, 15, 36, 25]
    assert objects_of(server, detect("train")) == [[middle], [middle], [middle, [0, 0, 24, 20]]]
    assert objects_of(server, detect("train"), "scores") == [[1], [0.75], [0.5, 0.25]]
    assert objects_of(server, detect("pose")) == [[middle]]
    with pytest.raises(ladle.LadleError, match=r"labels/0.txt: line 2: '0,5' is no number"):
        read(server, detect("val"))
    with pytest.raises(ladle.ConfigError, match="holds the splits 'train', 'val'"):
        read(server, detect("which"))


def test_vocs_splits_classes_and_corners(serve, tmp_path):
    write_voc(tmp_path / "voc")
    lists = {"train": b"0\n1\n", "val": b"2\r\n", "dog_val": b"2  1\n"}
    files = {f"voc/ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    hard = voc_xml(0, 0, ("dog", [0, 0, 9, 9], 1))
    files |= photos_in("rf/train", 1) | photos_in("rf/valid", 1) | {"rf/valid/0.xml": hard}
    files["rf/train/0.xml"] = (tmp_path / "voc/Annotations/0.xml").read_bytes()
    files |= photos_in("pool", 2) | {"pool/0.xml": files["rf/train/0.xml"]}
    write_files(tmp_path, files)
    datasets = {
        "pool": {"input_path": "pool"},
        "drawn": {"input_path": "pool", "file_type": "voc"},
        "val": {"input_path": "voc", "split": "val", "label_offset": 1},
        "which": {"input_path": "voc"},
        "zero": {"input_path": "rf", "split": "valid"},
        "told": {"input_path": "rf/valid", "decoder": {"corners_from": 0}},
    }
    server = serve(write_config(tmp_path, datasets))
    assert objects_of(server, detect("val"), "classes") == [[2]]
    assert classes_of(server, "val") == ["", "cat", "dog"]
    assert objects_of(server, detect("drawn")) == BOXES[:1]
    with pytest.raises(ladle.ConfigError, match="1 of its images have no XML file"):
        read(server, detect("pool", source={"unlabeled": True}))
    (batch,) = read(server, detect("told"))
    assert batch["boxes"][0, 0].tolist() == [0, 0, 9, 9]
    assert (batch["classes"][0, 0], batch["is_crowd"][0, 0]) == (1, True)
    with pytest.raises(ladle.ConfigError, match="holds the splits 'train', 'val';"):
        read(server, detect("which"))
    with pytest.raises(
        ladle.ConfigError, match=r"0.xml: a box starts before pixel 1.*corners_from"
    ):
        read(server, detect("zero"))


def test_boxes_in_columns_are_read_as_told(serve, tmp_path):
    rows = [
        {
            "bbox": [[a, b, c - a, d - b] for _, (a, b, c, d) in scene],
            "category": [int(name == "dog") for name, _ in scene],
        }
        for scene in SCENES
    ]
    columns = {
        "image": parquet_files.embedded(map(jpeg, range(3))),
        "image_id": [7, 8, 9],
        "objects": rows,
    }
    listed = {"_type": "Sequence", "feature": {"category": parquet_files.classes("cat", "dog")}}
    parquet_files.write(
        tmp_path / "a.parquet", columns, {"image": parquet_files.IMAGE, "objects": listed}
    )
    lines = (json.dumps({"file_name": f"{i}.jpg", "objects": row}) for i, row in enumerate(rows))
    write_files(tmp_path, photos_in("table") | {"table/metadata.jsonl": "\n".join(lines).encode()})
    face = {"image": jpeg(0), "faces/bbox": [0.25, 0.125, 0.75, 0.5], "faces/kind": [3]}
    tfrecord.write_shard(tmp_path / "faces", [tfrecord.example(face)])
    xywh = {"decoder": {"box_format": "xywh"}}
    assert "box_format: xywh" in output_of("check", "a.parquet", cwd=tmp_path)
    output_of("pack", "a.parquet", "packed", "--settings", json.dumps(xywh), cwd=tmp_path)
    faces = {"box_field_key": "faces/bbox", "class_field_key": "faces/kind"}
    datasets = {
        "hub": {"input_path": "a.parquet"} | xywh,
        "table": {"input_path": "table"} | xywh,
        "packed": {"input_path": "packed"},
        "faces": {"input_path": "faces", "decoder": faces | {"box_format": "normalized_yxyx"}},
        "untold": {"input_path": "faces", "decoder": faces},
    }
    server = serve(write_config(tmp_path, datasets))
    assert objects_of(server, detect("hub")) == objects_of(server, detect("table")) == BOXES
    assert sorted(objects_of(server, detect("packed"))) == sorted(BOXES)
    assert classes_of(server, "hub") == classes_of(server, "packed") == ["cat", "dog"]
    assert column(read(server, detect("hub")), "source_id").tolist() == ["7", "8", "9"]
    assert objects_of(server, detect("faces")) == [BOXES[0][:1]]
    with pytest.raises(ladle.ConfigError, match=r"nothing tells the order.*box_format"):
        read(server, detect("untold"))


@pytest.mark.skipif("LADLE_REAL_DATA" not in os.environ, reason="needs LADLE_REAL_DATA")
def test_real_coco_boxes_equal_their_file(serve, tmp_path):
    folder = Path(os.environ["LADLE_REAL_DATA"]).resolve() / "data" / "coco"
    content = json.loads((folder / "annotations/instances_train2017.json").read_text())
    server = serve(write_config(tmp_path, {"d": {"input_path": str(folder)}}))
    stored = {"source_coordinates": True, "box_format": "xywh", "max_num_instances": 50}
    assert objects_of(server, detect("d", [{"resize": {"size": [8, 8]}}], **stored)) == [
        [
            np.float32(a["bbox"]).tolist()
            for a in content["annotations"]
            if a["image_id"] == image["id"]
        ]
        for image in content["images"]
    ]
