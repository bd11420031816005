"""One small dataset of objects as COCO, YOLO and VOC, and shortcuts for reading it."""

import json

import numpy as np

import ladle
from devtools.annotation_files import coco_object, voc_xml
from files import write_files
from support import jpeg, pipeline, read

HEIGHT, WIDTH = 40, 48
# Each image's objects, as a name and left, top, right and bottom edges.
SCENES = [[("cat", [6, 10, 24, 30]), ("dog", [24, 0, 48, 20])], [], [("dog", [12, 20, 36, 40])]]
BOXES = [[box for _, box in scene] for scene in SCENES]


def outline(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def coco(scenes=SCENES):
    found = [(i, name, box) for i, scene in enumerate(scenes) for name, box in scene]
    return {
        "images": [
            {"id": 100 + i, "file_name": f"{i}.jpg", "height": HEIGHT, "width": WIDTH}
            for i in range(len(scenes))
        ],
        "annotations": [
            coco_object(n, 100 + i, {"cat": 2, "dog": 5}[name], outline(*box))
            for n, (i, name, box) in enumerate(found)
        ],
        "categories": [{"id": 5, "name": "dog"}, {"id": 2, "name": "cat"}],
    }


def photos_in(folder, count=3):
    return {f"{folder}/{i}.jpg": jpeg(i) for i in range(count)}


def write_coco(folder, scenes=SCENES, content=None):
    content = content or coco(scenes)
    text = {"annotations/instances_train2017.json": json.dumps(content).encode()}
    write_files(folder, photos_in("train2017", len(content["images"])) | text)


def write_yolo(folder, scenes=SCENES):
    files = photos_in("images/train") | {"data.yaml": b"train: images/train\nnames: [cat, dog]\n"}
    for i, scene in enumerate(scenes):
        rows = (
            [int(name == "dog"), *np.divide(outline(*box), [WIDTH, HEIGHT] * 4)]
            for name, box in scene
        )
        if scene:
            files[f"labels/train/{i}.txt"] = "\n".join(" ".join(map(str, r)) for r in rows).encode()
    write_files(folder, files)


def write_voc(folder, scenes=SCENES):
    files = photos_in("JPEGImages")
    for i, scene in enumerate(scenes):
        objects = ((name, np.add(box, [1, 1, 0, 0]), 0) for name, box in scene)
        files[f"Annotations/{i}.xml"] = voc_xml(HEIGHT, WIDTH, *objects)
    write_files(folder, files)


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc}


def detect(dataset="d", transforms=(), source=None, **detection):
    detection = {"max_num_instances": 4, "box_format": "xyxy", **detection}
    sources = [{"dataset": dataset, **(source or {})}]
    return pipeline("", 1, transforms, sources=sources, is_training=False, detection=detection)


def objects_of(server, spec, field="boxes"):
    return [b[field][0, : b["num_objects"][0]].tolist() for b in read(server, spec)]


def classes_of(server, dataset):
    with ladle.Loader(server.address, detect(dataset)) as loader:
        return list(loader.classes)


def rectangle(left, top, right, bottom):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[top:bottom, left:right] = 1
    return mask
