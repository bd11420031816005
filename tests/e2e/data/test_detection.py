"""Reading objects, and the batches that hold them."""

import csv
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ladle
from commands import run
from devtools import images, objects, tfrecord
from devtools.objects import OBJECT
from support import call, column, digest, jpeg, pipeline, read, take, write_config

# jpeg() is 40x48.
BOXES = [[0.25, 0.125, 0.75, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 0.75]]
PIXELS = [[10, 6, 30, 24], [0, 24, 20, 48], [20, 24, 40, 36]]
NONE = [-1] * 4


def three(seed=0, masks=(), **more):
    more = {OBJECT + key.replace("_", "/", key.startswith("class")): v for key, v in more.items()}
    return objects.record(jpeg(seed), BOXES, [1, 2, 3], masks, more)


def detect(dataset="d", rows=1, transforms=(), is_training=False, more=None, **detection):
    detection = {"max_num_instances": 4, **detection}
    fields = {"is_training": is_training, "detection": detection, **(more or {})}
    return pipeline(dataset, rows, transforms, **fields)


def test_fields_and_their_padding(serve_shards):
    full = three(area=[1.5, 2.5, 3.5], is_crowd=[0, 1, 0], score=[0.5, 0.25, 1.0])
    named = objects.record(jpeg(1), BOXES[:1], [7], more={"image/source_id": "étang".encode()})
    server = serve_shards(d=[full, named, objects.record(jpeg(2), [], [])])
    (batch,) = read(server, detect(rows=4))
    assert "label" not in batch
    assert batch["boxes"].tolist() == [[*PIXELS, NONE], [PIXELS[0], *[NONE] * 3], *[[NONE] * 4] * 2]
    assert batch["classes"].tolist() == [[1, 2, 3, -1], [7, -1, -1, -1], NONE, NONE]
    assert batch["area"].tolist() == [[1.5, 2.5, 3.5, -1], [20 * 18, -1, -1, -1], NONE, NONE]
    assert batch["scores"].tolist() == [[0.5, 0.25, 1, -1], [1, -1, -1, -1], NONE, NONE]
    assert np.argwhere(batch["is_crowd"]).tolist() == [[0, 1]]
    assert batch["num_objects"].tolist() == [3, 1, 0, 0]
    assert batch["valid"].tolist() == [True, True, True, False]
    assert (batch["image_info"] == [[40, 48], [40, 48], [1, 1], [0, 0]]).all()
    assert (batch["transform"] == np.eye(3)).all()
    first, given, third, padding = batch["source_id"]
    assert (given, padding) == ("étang", "")
    assert first != third
    assert 0 <= int(first) < 2**22 - 1

    trained = read(server, detect(is_training=True, more={"shuffle": False}), 1)[0]
    assert trained["object_index"].tolist() == [[0, 2, -1, -1]]
    assert read(server, detect(max_num_instances=2))[0]["classes"].tolist() == [[1, 2]]
    with pytest.raises(ladle.DataError, match=r"record 1.*'étang' is not an integer"):
        read(server, detect(integer_source_id=True))


def crowded(count, **more):
    return objects.record(jpeg(0), BOXES[:1] * count, [1] * count, **more)


def test_objects_are_dropped_only_past_a_stated_limit(serve_shards, tmp_path):
    crowds = {OBJECT + "is_crowd": [0] * 100 + [1] * 5}
    server = serve_shards(d=[crowded(100), crowded(105, more=crowds), crowded(101), crowded(130)])
    spec = pipeline("d", 1, is_training=False, on_error="skip", detection={"skip_crowd": True})
    with ladle.Loader(server.address, spec) as loader:
        assert column(take(loader, 2), "num_objects").tolist() == [100, 100]
        state = loader.state_dict()
        with pytest.raises(ladle.DataError, match=r"record 2.*max_num_instances to at least 101"):
            next(loader)
    result = run("check", write_config(tmp_path, {"d": {"input_path": "d"}}, {"p": spec}))
    assert result.returncode == 1
    assert "would refuse 2 of the records of 'd', which hold up to 130 objects" in result.stderr

    spec["detection"]["max_num_instances"] = 100
    # Stating the default limit is no change to a saved run.
    with ladle.Loader(server.address, spec) as loader:
        loader.load_state_dict(state)
        rest = list(loader)
    assert column(rest, "num_objects").tolist() == [100, 100]
    assert column(rest, "num_dropped").tolist() == [1, 30]
    config = write_config(tmp_path, {"d": {"input_path": "d"}}, {"p": spec})
    assert run("check", config).returncode == 0


def test_a_state_with_the_default_limit_written_in_resumes_without_it(serve_shards):
    """Earlier releases wrote the default into each plan."""
    server = serve_shards(d=[three(seed) for seed in range(5)])
    stated, unstated = (pipeline("d", 2, detection=d) for d in ({"max_num_instances": 100}, {}))
    with ladle.Loader(server.address, stated) as loader:
        next(loader)
        state = loader.state_dict()
    with ladle.Loader(server.address, unstated) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 2)) == digest(read(server, unstated, 2, start_step=1))


def test_only_objects_that_found_no_slot_count_as_dropped(serve_shards):
    server = serve_shards(d=[three(masks=[np.ones((40, 48), np.uint8)] * 3)])
    for side, dropped in ((48, 2), (1, 1)):
        crop = [{"center_crop": {"size": [side, 48]}}]
        spec = detect(rows=2, transforms=crop, max_num_instances=1, include_mask=True)
        (batch,) = read(server, spec)
        assert batch["num_dropped"].tolist() == [dropped, 0]
        assert batch["masks"][0].any()


def tfds(boxes, **more):
    features = {"objects/bbox": np.ravel(boxes).tolist(), "objects/label": [0, 1, 2][: len(boxes)]}
    more = {"objects/" + key: value for key, value in more.items()}
    return tfrecord.example({"image": jpeg(0), "image/id": 139, **features, **more})


def test_objects_are_read_as_tfds_keeps_them(serve_shards):
    server = serve_shards(
        d=[tfds(BOXES, area=[7, 8, 9], is_crowd=[0, 1, 0]), tfds([])],
        cut=[tfds(BOXES, bbox=[0.5] * 6)],
        garden=[three()],
        from_0=([tfds(BOXES)], {"label_offset": 0}),
        from_1=([three()], {"label_offset": -1}),
    )
    (batch,) = read(server, detect(rows=2, integer_source_id=True))
    assert batch["boxes"].tolist() == [[*PIXELS, NONE], [NONE] * 4]
    assert batch["classes"][0].tolist() == [0, 1, 2, -1]
    assert batch["area"][0].tolist() == [7, 8, 9, -1]
    assert batch["is_crowd"][0].tolist() == [False, True, False, False]
    assert batch["source_id"].tolist() == [139, 139]
    with pytest.raises(ladle.DataError, match="6 values, not four for each box"):
        read(server, detect("cut"))

    def both(*names):
        return detect(rows=2, more={"sources": [{"dataset": name} for name in names]})

    with pytest.raises(ladle.ConfigError, match="state label_offset for 'garden'"):
        read(server, both("from_0", "garden"))
    assert read(server, both("from_0", "from_1"))[0]["classes"].tolist() == [[0, 1, 2, -1]] * 2


def test_source_ids_can_be_regenerated_as_integers(serve_shards):
    named = objects.record(jpeg(0), BOXES, [1, 2, 3], more={"image/source_id": b"42"})
    server = serve_shards(
        d=[named, three()], again=([named], {"decoder": {"regenerate_source_id": True}})
    )
    kept, hashed, padding = read(server, detect(rows=3, integer_source_id=True))[0]["source_id"]
    assert (kept, padding) == (42, -1)
    assert read(server, detect("again"))[0]["source_id"] == [str(hashed)]


def test_source_coordinates_keep_every_object_as_stored(serve_shards):
    boxes = [[0, 0, 0.125, 0.125], [0.5, 0.5, 0.5, 0.75], [-0.25, 0.25, 0.5, 1.25]]
    server = serve_shards(d=[objects.record(jpeg(0), boxes, [1, 2, 3])])
    crop = [{"center_crop": {"size": 20}}]
    assert read(server, detect(transforms=crop))[0]["boxes"].tolist() == [
        [[0, 0, 10, 20], *[NONE] * 3]
    ]
    stored = read(server, detect(transforms=crop, source_coordinates=True))[0]
    assert (stored["boxes"][0, :3] == np.multiply(boxes, [40, 48] * 2)).all()


def test_masks_keep_their_levels_or_are_binarized(serve_shards):
    masks = list(np.random.default_rng(0).integers(0, 256, (3, 40, 48), np.uint8))
    bits = [images.encode(Image.fromarray(mask > 100), "PNG") for mask in masks]
    server = serve_shards(
        d=[three(masks=masks)],
        bits=[three(mask=bits)],
        cut=([three(masks=masks)], {"decoder": {"mask_binarize_threshold": 100}}),
    )
    raw, one_bit, cut = (
        read(server, detect(name, 2, include_mask=True))[0]["masks"]
        for name in ("d", "bits", "cut")
    )
    assert (raw[0, :3] == masks).all()
    assert not raw[0, 3].any()
    assert not raw[1].any()
    assert (cut == (raw > 100)).all()
    assert (one_bit == 255 * cut).all()
    crops = read(server, detect("cut", include_mask=True, mask_crop_size=5))[0]["masks"][0]
    assert crops.dtype == np.float32
    assert (crops[3] == -1).all()
    assert 0.4 < crops[:3].mean() < 0.8


def test_palette_masks_give_their_indices(serve_shards):
    def with_palette(indices):
        image = Image.fromarray(indices)
        image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(130, 256, 255 * 3).tolist()])
        return [three(mask=[images.encode(image, "PNG")] * 3)]

    indices = np.resize(np.uint8([0, 1, 2, 255, 7]), (40, 48))
    server = serve_shards(
        d=with_palette(indices),
        cut=(with_palette(indices), {"decoder": {"mask_binarize_threshold": 1}}),
        lost=(with_palette(indices % 2), {"decoder": {"mask_binarize_threshold": 127}}),
    )
    for name, expected in (("d", indices), ("cut", indices > 1)):
        assert (read(server, detect(name, include_mask=True))[0]["masks"][0, :3] == expected).all()
    with pytest.raises(ladle.DataError, match=r"mask 0: its palette indices go up to 1, .* to 0"):
        read(server, detect("lost", include_mask=True, more={"on_error": "skip"}))


def test_pseudo_labeled_boxes_are_mixed_and_thresholded(serve_shards):
    server = serve_shards(
        real=([three(i) for i in range(5)], {"label_offset": -1}),
        pseudo=(
            [three(i, teacher=[0.9, 0.69, 0.7]) for i in range(9)],
            {"decoder": {"score_field_key": OBJECT + "teacher"}},
        ),
        pool=[tfrecord.example({"image/encoded": jpeg(0)})],
    )
    sources = [
        {"dataset": "real"},
        {"dataset": "pseudo", "data_ratio": 2, "min_score": 0.7},
        {"dataset": "pool", "unlabeled": True},
    ]
    spec = detect(rows=8, is_training=True, more={"sources": sources})
    for batch in read(server, spec, 3):
        assert batch["classes"].tolist() == [[0, 1, 2, -1]] * 2 + [[1, 3, -1, -1]] * 4 + [NONE] * 2
        assert batch["scores"][2].tolist() == pytest.approx([0.9, 0.7, -1, -1])
    sources[0]["min_score"] = 0.5
    with pytest.raises(ladle.DataError, match="min_score needs the scores in 'image/object/score'"):
        read(server, {**spec, "on_error": "skip"}, 1)
    for is_training in (True, False):
        with pytest.raises(ladle.LadleError, match="'pool': its first records have no image/obj"):
            read(server, detect("pool", is_training=is_training), 1)
    assert read(server, detect(more={"sources": sources[2:]}))[0]["num_objects"] == [0]


def test_batches_depend_on_neither_threads_nor_ranks(serve, tmp_path):
    scenes = (objects.scene(seed, 150 + seed, 170, seed % 4) for seed in range(9))
    records = [objects.record(images.encode(p), b, [1] * len(b), m) for p, b, m in scenes]
    tfrecord.write_shard(tmp_path / "d", records)
    config = write_config(tmp_path, {"d": {"input_path": "d"}})
    transforms = [
        {"auto_augment": {"augmentation_name": "detection_v0", "cutout_const": 20}},
        {"resize_and_crop": {"size": 64, "scale": [0.5, 2]}},
    ]
    spec = detect(rows=8, transforms=transforms, is_training=True, include_mask=True)
    one, many = serve(config, threads=1), serve(config, threads=4)
    whole = read(one, spec, 12)
    assert digest(read(many, spec, 4, start_step=8)) == digest(whole[8:])
    halves = read(many, spec, 12, rank=1, world_size=2)
    assert digest(halves) == digest([{k: v[1::2] for k, v in batch.items()} for batch in whole])


def test_a_label_map_decides_classes_and_belongs_to_the_plan(serve, tmp_path, capfd):
    tfrecord.write_shard(tmp_path / "d", [three(class_text=[b"dog", b"yak", "bête".encode()])])

    def served(text):
        (tmp_path / "my map.csv").write_bytes(text.encode())
        dataset = {"input_path": "d", "label_offset": -1, "decoder": {"label_map": "my map.csv"}}
        return serve(write_config(tmp_path, {"d": dataset}, {"p": detect(is_training=True)}))

    with ladle.Loader(served("5,dog\n9,bête\n-1,yak").address, "p") as loader:
        assert take(loader, 1)[0]["classes"].tolist() == [[4, -1, 8, -1]]
        state = loader.state_dict()

    def resume(server):
        with ladle.Loader(server.address, "p") as loader:
            loader.load_state_dict(state)
            return take(loader, 1)[0]

    same = "\ufeffitem { id: 9 name: 'bête' }\r\nitem { id: 5 name: 'dog' }"
    same += "\r\nitem { id: -1 name: 'yak' }"
    assert resume(served(same))["num_objects"] == [3]
    with pytest.raises(ladle.LadleError, match="label_map"):
        resume(served("6,dog\n9,bête\n-1,yak"))
    with pytest.raises(ladle.LadleError, match="did not start"):
        served("5,dog\nyak")
    assert "map.csv: line 2" in capfd.readouterr().err


def test_a_name_that_the_label_map_lacks_ends_the_stream_until_it_is_listed(serve_shards, tmp_path):
    records = [three(class_text=[b"dog"] * 3), three(class_text=[b"dog", b"Dog", b"dog"])]
    spec = detect(more={"on_error": "skip"})

    def loader(text):
        (tmp_path / "map.csv").write_text(text)
        server = serve_shards(d=(records, {"decoder": {"label_map": "map.csv"}}))
        return ladle.Loader(server.address, spec)

    with loader("5,dog") as first:
        next(first)
        state = first.state_dict()
        with pytest.raises(ladle.DataError, match=r"record 1.*class 'Dog'; did you mean 'dog'"):
            next(first)
    with loader("5,dog\n-1,Dog") as second:
        second.load_state_dict(state)
        assert next(second)["classes"].tolist() == [[5, -1, 5, -1]]


GOOD = np.zeros((40, 48), np.uint8)
PNG = images.encode(Image.fromarray(GOOD), "PNG")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"bbox/xmax": [0.9]}, "'image/object/bbox/xmax' holds 1 values for 3 boxes"),
        ({"bbox/xmax": [1, 1, 1]}, "'image/object/bbox/xmax'"),
        ({"bbox/xmax": [24.0, 48.0, 36.0]}, "box 0 has .* xmax 24; .* from 0 to 1"),
        ({"bbox/xmax": [0.9, float("nan"), 0.9]}, "box 1 has"),
        ({"bbox/xmax": [0.9, 0.9, 0.1]}, "box 2 .* a minimum is above"),
        ({"bbox/ymin": [0.0] * 10001}, "10001 boxes; the limit is 10000"),
        ({"class/label": []}, "set decoder.label_map"),
        ({"is_crowd": [0, 0]}, "holds 2 values for 3 boxes"),
        ({"mask": []}, "include_mask needs a PNG for each"),
        ({"mask": [PNG, PNG, b"0 12 7"]}, "mask 2: it is not a PNG"),
        ({"mask": [PNG, PNG[:50], PNG]}, "mask 1: "),
        ({"mask": [images.encode(Image.fromarray(GOOD.T), "PNG")] * 3}, "mask 0: it is 48x40"),
    ],
)
def test_faulty_objects_make_a_bad_record_whatever_the_crop(serve_shards, more, cause):
    more = {OBJECT + key: value for key, value in more.items()}
    server = serve_shards(
        d=[three(masks=[GOOD] * 3), objects.record(jpeg(1), BOXES, [1, 2, 3], [GOOD] * 3, more)]
    )
    spec = detect(rows=2, transforms=[{"center_crop": {"size": 2}}], include_mask=True)
    with pytest.raises(ladle.DataError, match=f"record 1.*{cause}"):
        read(server, spec)
    (batch,) = read(server, {**spec, "on_error": "skip"})
    assert batch["num_objects"].tolist() == [3, 0]
    assert (batch["boxes"][1] == -1).all()


def test_classes_out_of_range_are_never_skipped(serve_shards):
    with pytest.raises(ladle.DataError, match="class 3 is outside 0 to 2"):
        read(serve_shards(d=[three()]), detect(more={"num_classes": 3, "on_error": "skip"}))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"transforms": [{"pad": {"padding": 2, "padding_mode": "reflect"}}]}, "a second time"),
        (
            {"transforms": [{"compose": [{"rand_augment": {"border_mode": "symmetric"}}]}]},
            r"transforms\[0\].compose.transforms\[0\].rand_augment: this border_mode",
        ),
        ({"batch_transforms": [{"compose": ["mixup_and_cutmix"]}]}, "mixup_and_cutmix.*detection"),
        ({"is_multilabel": True, "num_classes": 3}, "is_multilabel"),
        ({"soft_targets": {}, "num_classes": 3}, "soft_targets"),
        ({"sources": [{"dataset": "small", "labels": {"balance": True}}]}, "labels.*detection"),
        ({"sources": [{"dataset": "small", "min_score": 70}]}, "min_score is 70"),
        ({"detection": {"max_num_instances": 0}}, "max_num_instances is 0"),
        ({"detection": {"mask_crop_size": 28}}, "needs include_mask"),
        ({"detection": {"source_coordinates": True}}, "for evaluation"),
        ({"transforms": [{"pad_to_size": {"size": 20}}]}, "cannot pad 32x32 to 20x20"),
        ({"transforms": [{"resize_and_crop": {"size": 9000, "scale": 2}}]}, "greater scale"),
        ({"features": [{"key": "image/class/label", "name": "boxes"}]}, "already has a field"),
    ],
)
def test_what_cannot_keep_objects_right_is_refused(server, fields, cause):
    spec = pipeline("small", detection={}, sources=[{"dataset": "small", "unlabeled": True}])
    with pytest.raises(ladle.ConfigError, match=cause):
        read(server, {**spec, **fields}, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"transforms": [{"auto_augment": {"augmentation_name": "detection_v0"}}]},
        {"sources": [{"dataset": "small", "min_score": 0.5}]},
    ],
)
def test_what_needs_boxes_is_refused_without_them(server, fields):
    with pytest.raises(ladle.ConfigError, match=r"needs `?detection"):
        read(server, {**pipeline("small"), **fields}, 1)


def test_explanations_and_previews_show_the_objects(serve, tmp_path):
    mask = np.zeros((224, 224), np.uint8)
    mask[60:160, 60:110] = 255
    black = images.encode(Image.new("RGB", (224, 224)), "PNG")
    more = {OBJECT + "class/text": [b"cat"]}
    box = np.divide([[60, 60, 160, 160]], 224)
    tfrecord.write_shard(tmp_path / "d", [objects.record(black, box, [0], [mask], more)])
    flip = [{"random_flip": {"probability": 1}}]
    specs = {
        "whole": detect(transforms=flip, include_mask=True),
        "crops": detect(transforms=flip, include_mask=True, mask_crop_size=50),
        "stored": detect(
            transforms=flip, include_mask=True, mask_crop_size=50, source_coordinates=True
        ),
    }
    config = write_config(tmp_path, {"d": {"input_path": "d"}}, specs)
    (told,) = call(serve(config), "ExplainRow", pipeline="whole").views[0].objects
    assert (told.class_name, told.box) == ("cat", pytest.approx([60, 64, 160, 164]))
    for name in specs:
        subprocess.run(["ladle", "preview", config, name, "-o", tmp_path / "p.png"], check=True)
        green = np.asarray(Image.open(tmp_path / "p.png"))[6:230, 6:230, 1]
        outside, edge, unmasked, masked = green[100, [40, 64, 90, 140]]
        assert (outside, edge, unmasked) == (0, 255, 0)
        assert 100 < masked < 150


@pytest.mark.skipif("LADLE_REAL_DATA" not in os.environ, reason="needs LADLE_REAL_DATA")
def test_the_raccoons_boxes_equal_their_csv(serve, tmp_path):
    folder = Path(os.environ["LADLE_REAL_DATA"]).resolve() / "data" / "raccoon"
    decoder = {"label_map": str(folder / "label_map.pbtxt")}
    dataset = {"input_path": str(folder / "test.record"), "decoder": decoder}
    spec = detect(rows=16, transforms=[{"resize_and_crop": {"size": 64}}], source_coordinates=True)
    batches = read(serve(write_config(tmp_path, {"d": dataset})), spec)
    names, boxes, classes = (column(batches, field) for field in ("source_id", "boxes", "classes"))
    ours = [(names[row], *boxes[row, slot]) for row, slot in np.argwhere(classes == 1)]
    with (folder / "test_labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    theirs = [(r["filename"], *(int(r[k]) for k in ("ymin", "xmin", "ymax", "xmax"))) for r in rows]
    assert len(theirs) > 40
    for (name, *box), (their_name, *their_box) in zip(sorted(ours), sorted(theirs), strict=True):
        assert (name, box) == (their_name, pytest.approx(their_box, abs=1e-3))


def test_a_mask_threshold_must_be_a_grey_level(serve_shards):
    server = serve_shards(d=([three()], {"decoder": {"mask_binarize_threshold": 255}}))
    with pytest.raises(ladle.ConfigError, match=r"'d': decoder\.mask_binarize_threshold is 255"):
        read(server, pipeline("d", detection={}), 1)
