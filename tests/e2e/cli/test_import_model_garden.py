"""Model Garden's experiment files are served as they are, and imported."""

import gzip
import json

import numpy as np
import pytest
import yaml

import ladle
from devtools import tfrecord
from importing import imported, manual_blocks, refusal, run_import, saved_elsewhere
from support import NORMALIZE, column, digest, jpeg, read, record

MODEL = {"num_classes": 101, "input_size": [48, 56, 3], "norm_activation": {"use_sync_bn": True}}
CROP = {"random_resized_crop": {"size": [48, 56], "antialias": False, "variant": "model_garden"}}
RESIZE = {"resize": {"size": [48, 56], "antialias": False}}
RANDAUG = {"type": "randaug", "randaug": {"num_layers": 3, "magnitude": 5}}


def experiment(folder, model=MODEL, validation=None, **train):
    task = {
        "model": model,
        "losses": {"one_hot": True},
        "train_data": {"input_path": "train-*", "global_batch_size": 8, **train},
    }
    if validation is not None:
        task["validation_data"] = {"input_path": "train-*", "global_batch_size": 4, **validation}
    content = {"runtime": {"num_gpus": 8}, "task": task, "trainer": {"train_steps": 1}}
    (folder / "exp.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return folder / "exp.yaml"


def pseudo(**fields):
    return {"pseudo_label_data": {"input_path": "pseudo-*", **fields}}


def training(folder, **fields):
    return imported(experiment(folder, **fields))["pipelines"]["train_data"]


def write_shards(folder):
    folder.mkdir(exist_ok=True)
    tfrecord.write_shard(folder / "train-0", [record(jpeg(i), i + 1) for i in range(10)])
    tfrecord.write_shard(folder / "pseudo-0", [record(jpeg(i), i + 1) for i in range(50, 80)])
    return folder


@pytest.mark.parametrize("name", ["données 1", "a, b [1]"])
def test_the_import_gives_the_same_batches_from_another_folder(serve, tmp_path, name):
    folder = write_shards(tmp_path / name)
    path = experiment(
        folder,
        validation={},
        seed=5,
        dtype="float16",
        color_jitter=0.3,
        aug_type=RANDAUG,
        random_erasing={},
        mixup_and_cutmix={"prob": 0.5},
        **pseudo(data_ratio=3, aug_rand_hflip=False, shuffle_buffer_size=4, seed=9),
    )
    direct, native = serve(path), serve(saved_elsewhere(path, tmp_path / "other"))
    for pipeline in ("train_data", "validation_data"):
        assert digest(read(direct, pipeline, 3)) == digest(read(native, pipeline, 3))
    batch = read(direct, "train_data", 1)[0]
    assert (batch["image"].shape, batch["image"].dtype) == ((8, 48, 56, 3), np.float16)
    assert batch["source"].tolist() == [0] * 2 + [1] * 6
    for short in ("train", "validation"):
        with pytest.raises(ladle.NotFoundError, match=f"did you mean '{short}_data'"):
            ladle.Loader(direct.address, short)


@pytest.mark.parametrize(
    ("fields", "count"), [({}, 10), ({"drop_remainder": False}, 10), ({"drop_remainder": True}, 8)]
)
def test_validation_keeps_stored_labels_and_drops_only_when_told(serve, tmp_path, fields, count):
    batches = read(serve(experiment(write_shards(tmp_path), validation=fields)), "validation_data")
    assert column(batches, "label")[column(batches, "valid")].tolist() == [*range(1, count + 1)]


def test_a_pseudo_setting_changes_only_pseudo_rows(serve, tmp_path):
    write_shards(tmp_path)

    def first_images(**fields):
        server = serve(experiment(tmp_path, aug_type=RANDAUG, **pseudo(**fields)))
        return read(server, "train_data", 1)[0]["image"]

    inherited = first_images()
    for fields in ({"aug_type": None}, {"seed": 3}, {"shuffle_buffer_size": 2}):
        changed = first_images(**fields)
        assert (changed[:4] == inherited[:4]).all()
        assert (changed[4:] != inherited[4:]).any()


def test_compressed_shards_and_tfds_folders(serve, tmp_path):
    plain = write_shards(tmp_path) / "train-0"
    (tmp_path / "zipped").write_bytes(gzip.compress(plain.read_bytes()))
    version = tmp_path / "tfds/toy/1.0.0"
    version.mkdir(parents=True)
    (version / "dataset_info.json").write_text(json.dumps({"name": "toy"}))
    records = [tfrecord.example({"image": jpeg(i), "label": i}) for i in range(3)]
    tfrecord.write_shard(version / "toy-test.tfrecord-00000-of-00001", records)
    tfds = {"input_path": "", "tfds_name": "toy", "tfds_split": "test", "tfds_data_dir": "tfds"}
    server = serve(
        experiment(tmp_path, validation=tfds, input_path="zipped", file_type="tfrecord_compressed")
    )
    assert set(column(read(server, "train_data", 2), "label")) == set(range(1, 11))
    assert column(read(server, "validation_data"), "label").tolist() == [0, 1, 2, -1]


def test_tfds_names(tmp_path, monkeypatch):
    def folder(name, **fields):
        path = experiment(tmp_path, input_path="", tfds_name=name, tfds_split="train", **fields)
        return imported(path)["datasets"]["train_data"]["input_path"]

    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)
    assert folder("cifar10") == "~/tensorflow_datasets/cifar10"
    monkeypatch.setenv("TFDS_DATA_DIR", "/tfds")
    assert folder("a/b:1.2.3") == "/tfds/a/b/1.2.3"
    assert folder("a:5.*.*", tfds_data_dir="gs://bucket/tfds") == "gs://bucket/tfds/a"


def test_defaults(tmp_path):
    pipelines = imported(experiment(tmp_path, validation={}))["pipelines"]
    shared = {"num_classes": 101, "dtype": "float32"}
    assert pipelines["train_data"] == {
        "global_batch_size": 8,
        "sources": [{"dataset": "train_data"}],
        "transforms": [CROP, "random_flip", NORMALIZE],
        **shared,
    }
    assert pipelines["validation_data"] == {
        "global_batch_size": 4,
        "is_training": False,
        "sources": [{"dataset": "validation_data"}],
        "transforms": [{"center_crop": {"fraction": 0.875}}, RESIZE, NORMALIZE],
        **shared,
    }


def test_every_classification_field(tmp_path):
    fields = {
        "is_training": True,
        "dtype": "bfloat16",
        "seed": 7,
        "cache": True,
        "shuffle_buffer_size": 50,
        "cycle_length": 3,
        "block_length": 2,
        "deterministic": None,
        "sharding": True,
        "prefetch_buffer_size": 4,
        "enable_tf_data_service": True,
        "tfds_name": "",
        "weights": None,
        "decoder": {"type": "simple_decoder", "simple_decoder": {"regenerate_source_id": False}},
        "decode_jpeg_only": False,
        "image_field_key": "jpeg",
        "label_field_key": "classes",
        "is_multilabel": True,
        "crop_area_range": [0.5, 0.9],
        "tf_resize_method": "bicubic",
        "aug_rand_hflip": False,
        "color_jitter": 0.4,
        "aug_type": {"type": "autoaug", "autoaug": {"cutout_const": 8, "translate_const": 9}},
        "three_augment": True,
        "random_erasing": {"probability": 0.5, "max_aspect": None},
    }
    # Model Garden saves its default keys in validation_data, and then uses train_data's.
    validation = {"image_field_key": "image/encoded", "is_multilabel": False, "aug_crop": False}
    config = imported(experiment(tmp_path, validation=validation, **fields))
    keys = {"image_field_key": "jpeg", "label_field_key": "classes"}
    dataset = {"input_path": f"{tmp_path}/train-*", **keys}
    assert config["datasets"] == {
        "train_data": {**dataset, "cache_decoded": True},
        "validation_data": dataset,
    }
    train, validation = config["pipelines"].values()
    crop = {**CROP["random_resized_crop"], "scale": [0.5, 0.9], "interpolation": "cubic"}
    assert train.pop("transforms") == [
        {"random_resized_crop": crop},
        {"color_jitter": {"strength": 0.4}},
        {"auto_augment": {"cutout_const": 8, "translate_const": 9}},
        "three_augment",
        NORMALIZE,
        {"random_erasing": {"probability": 0.5}},
    ]
    for key in ("dtype", "seed", "shuffle_buffer_size", "cycle_length", "is_multilabel"):
        assert train[key] == fields[key]
    assert validation["is_multilabel"]
    assert validation["transforms"] == [RESIZE, NORMALIZE]


OWN = {"rand_augment": {"num_layers": 3, "magnitude": 5}}


def legacy(magnitude):
    return {"rand_augment": {"magnitude": magnitude, "translate_const": 100}}


@pytest.mark.parametrize(
    ("parent", "child", "parent_policy", "child_policy"),
    [
        ({"aug_type": RANDAUG}, {}, [OWN], [OWN]),
        ({"aug_type": RANDAUG}, {"aug_policy": None}, [OWN], [OWN]),
        ({"aug_type": RANDAUG}, {"aug_type": None}, [OWN], []),
        ({"aug_type": RANDAUG}, {"aug_type": {"type": "autoaug"}}, [OWN], ["auto_augment"]),
        ({"aug_type": RANDAUG}, {"aug_policy": "randaug"}, [OWN], [legacy(10)]),
        (
            {"aug_type": RANDAUG},
            {"aug_type": {"randaug": {"magnitude": 7}}},
            [OWN],
            [{"rand_augment": {"num_layers": 3, "magnitude": 7}}],
        ),
        ({"aug_type": RANDAUG, "aug_policy": "autoaug"}, {}, [OWN], [OWN]),
        ({"aug_policy": "autoaug"}, {"aug_type": RANDAUG}, ["auto_augment"], [OWN]),
        ({"aug_policy": "randaug"}, {"randaug_magnitude": 4}, [legacy(10)], [legacy(4)]),
        ({"aug_type": {"type": None}}, {"aug_type": RANDAUG}, [], [OWN]),
    ],
)
def test_policies_and_their_inheritance(tmp_path, parent, child, parent_policy, child_policy):
    model = {"input_size": [224, 224, 3]}
    pipeline = training(tmp_path, model=model, **parent, **pseudo(**child))
    labeled, pseudo_labeled = pipeline["sources"]
    assert "transforms" not in labeled
    assert pipeline["transforms"][2:-1] == parent_policy
    assert pseudo_labeled.get("transforms", pipeline["transforms"])[2:-1] == child_policy


WEIGHTED = {"input_path": {"a": "a*", "b": ["b*", "c*"]}, "weights": {"b": 0.75, "a": 0.25}}


@pytest.mark.parametrize(
    ("fields", "shares"),
    [
        (pseudo(), [{}, {"data_ratio": 1}]),
        (pseudo(data_ratio=0), [{}, {"data_ratio": 0}]),
        (pseudo(data_ratio=-1, global_batch_size=3), [{"rows": 5}, {"rows": 3}]),
        (WEIGHTED, [{"data_ratio": 1}, {"data_ratio": 3}]),
        ({**WEIGHTED, "weights": {"a": 0, "b": 9}}, [{"data_ratio": 0}, {"data_ratio": 1}]),
        ({**WEIGHTED, **pseudo()}, [{"rows": 1}, {"rows": 3}, {"rows": 4}]),
        ({**WEIGHTED, **pseudo(), "is_training": False}, [{}, {}]),
    ],
)
def test_shares_of_the_batch(tmp_path, fields, shares):
    sources = training(tmp_path, **fields)["sources"]
    assert [{k: v for k, v in each.items() if k != "dataset"} for each in sources] == shares


def test_label_offsets_follow_their_keys(tmp_path):
    def offsets(**fields):
        datasets = imported(experiment(tmp_path, validation={}, **fields))["datasets"]
        names = ("train_data", "pseudo_label_data", "validation_data")
        return [datasets[name].get("label_offset") for name in names]

    assert offsets(**pseudo()) == [None, None, None]
    assert offsets(label_offset=-1, **pseudo()) == [-1, -1, -1]
    assert offsets(**pseudo(label_field_key="label", label_offset=1)) == [0, 1, 0]


DETECTOR = {"num_classes": 3, "input_size": [40, 72, 3], "head": {}, "max_level": 5}


def test_detection(tmp_path):
    parser = {
        "aug_rand_hflip": True,
        "aug_scale_min": 0.5,
        "aug_scale_max": 2.0,
        "max_num_instances": 7,
        "match_threshold": 0.5,
        "aug_type": RANDAUG,
    }
    options = {"label_map": "map.csv", "regenerate_source_id": True}
    decoder = {"type": "label_map_decoder", "label_map_decoder": options}
    own = pseudo(parser={"aug_type": None})
    config = imported(experiment(tmp_path, DETECTOR, {}, parser=parser, decoder=decoder, **own))
    for name in ("train_data", "pseudo_label_data"):
        assert config["datasets"][name]["decoder"] == {
            **options,
            "label_map": f"{tmp_path}/map.csv",
        }
    train, validation = config["pipelines"].values()
    resize = {"size": [40, 72], "antialias": False}
    ending = [{"pad_to_size": {"multiple": 32}}, NORMALIZE]
    jitter = ["random_flip", {"resize_and_crop": {**resize, "scale": [0.5, 2]}}, *ending]
    assert (train["transforms"], train["sources"][1]["transforms"]) == ([OWN, *jitter], jitter)
    assert (train["dtype"], train["detection"]) == (
        "bfloat16",
        {"max_num_instances": 7, "skip_crowd": True},
    )
    assert validation["transforms"] == [{"resize_and_crop": resize}, *ending]
    assert validation["detection"]["source_coordinates"]


@pytest.mark.parametrize(
    ("model", "mask_crop_size", "multiple", "noted"),
    [
        ({"head": {}}, None, 128, False),
        ({"mask_head": {}}, 112, 64, False),
        ({"include_mask": False}, None, 64, False),
        ({"anchor": {}}, None, 128, True),
    ],
)
def test_the_detector_is_told_from_its_keys(tmp_path, model, mask_crop_size, multiple, noted):
    path = experiment(tmp_path, {"input_size": [64, 64, 3], **model}, parser={})
    pipeline = imported(path)["pipelines"]["train_data"]
    assert pipeline["detection"].get("mask_crop_size") == mask_crop_size
    assert {"pad_to_size": {"multiple": multiple}} in pipeline["transforms"]
    assert ("add `include_mask: true`" in run_import(path).stderr) == noted


def test_detection_batches_are_the_same_once_imported(serve, tmp_path):
    box = {"ymin": [0.25], "xmin": [0.25], "ymax": [0.75], "xmax": [0.5]}
    objects = {f"image/object/bbox/{side}": value for side, value in box.items()}
    records = [
        tfrecord.example(
            {
                "image/encoded": jpeg(i),
                "image/source_id": b"%d" % i,
                "image/object/class/label": [2],
                **objects,
            }
        )
        for i in range(5)
    ]
    tfrecord.write_shard(tmp_path / "train-0", records)
    parser = {"aug_rand_hflip": True, "aug_scale_min": 0.8, "max_num_instances": 3}
    path = experiment(tmp_path, DETECTOR, {"dtype": "float32"}, dtype="float32", parser=parser)
    direct, native = serve(path), serve(saved_elsewhere(path, tmp_path / "other"))
    for pipeline in ("train_data", "validation_data"):
        assert digest(read(direct, pipeline, 2)) == digest(read(native, pipeline, 2))
    batch = read(direct, "train_data", 1)[0]
    assert batch["image"].shape == (8, 64, 96, 3)
    assert batch["classes"].tolist() == [[2, -1, -1]] * 8


def test_repeated_augment_becomes_repeats(tmp_path):
    assert training(tmp_path, repeated_augment=3)["repeats"] == 3
    assert "repeats" not in training(tmp_path, repeated_augment=None)
    mixed = training(tmp_path, **pseudo(repeated_augment=2))
    assert [source.get("repeats") for source in mixed["sources"]] == [None, 2]


def detecting(**parser):
    return {"model": DETECTOR, "parser": parser}


MISTAKES = [
    ({"aug_rand_hflp": True}, "aug_rand_hflp", "did you mean 'aug_rand_hflip'?"),
    ({"file_type": "sstable"}, "file_type", "use one of 'tfrecord', 'tfrecord_compressed'"),
    ({"dtype": "int8"}, "dtype", "'int8' is not supported"),
    ({"tf_resize_method": "area"}, "tf_resize_method", "use one of 'bilinear'"),
    ({"repeated_augment": 0}, "repeated_augment", "is 0"),
    ({"aug_rand_hflip": "maybe"}, "aug_rand_hflip", "expected true or false"),
    ({"crop_area_range": [0.9, 0.1]}, "crop_area_range", "must be [low, high]"),
    ({"aug_policy": "v0"}, "aug_policy", "use one of 'randaug', 'autoaug'"),
    ({"aug_type": "randaug"}, "aug_type", "expected `key: value` pairs"),
    ({"aug_type": {"randaug": {"magnitude": 9}}}, "aug_type", "type is missing"),
    ({"aug_type": {"randaug": {"magnitude": 999}, "type": "randaug"}}, "randaug:", "is 999"),
    ({"random_erasing": {"chance": 1}}, "chance", "unknown key 'chance'"),
    ({"validation": {"mixup_and_cutmix": {}}}, "mixup_and_cutmix", "only for training"),
    ({"tfds_name": "cifar10"}, "tfds_name", "not both"),
    ({"input_path": "", "tfds_name": "a", "tfds_split": "train[:1%]"}, "tfds_split", "a slice"),
    ({"weights": {"a": 1}}, "weights", "needs input_path to be a map"),
    ({**WEIGHTED, "weights": {"a": 1}}, "weights", "has none for 'b'"),
    ({**WEIGHTED, "weights": {"a": 1, "b": 99}, **pseudo()}, "weights", "gets none of 4 rows"),
    (pseudo(dtype="float16"), "dtype", "cannot differ from the parent's"),
    (pseudo(mixup_and_cutmix={}), "mixup_and_cutmix", "cannot differ from the parent's"),
    (pseudo(data_ratio=100), "data_ratio", "leaves no labeled row"),
    (pseudo(data_ratio=-1), "data_ratio", "needs a global_batch_size"),
    (pseudo(label_field_key="label"), "label_field_key", "add label_offset"),
    ({"model": {"input_size": [8, 8, 1]}}, "input_size", "must be [height, width, 3]"),
    ({"feature_shape": [8, 8]}, "train_data", "video is not supported"),
    (detecting(aug_type={"type": "ssd_random_crop"}), "ssd_random_crop", "is not supported"),
    (detecting(aug_rand_jpeg={"min_quality": 5}), "aug_rand_jpeg", "not supported; remove it"),
    ({**detecting(), "decoder": {"type": "label_map_decoder"}}, "decoder", "needs the path"),
]


@pytest.mark.parametrize(("fields", "place", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_an_unsupported_setting_is_named_with_its_line(tmp_path, fields, place, message):
    path = experiment(tmp_path, **fields)
    line = next(n for n, text in enumerate(path.read_text().splitlines(), 1) if place in text)
    error = refusal(path)
    assert error.startswith(f"ladle: exp.yaml:{line}: task.")
    assert message in error


def test_what_the_registered_experiment_supplies_is_asked_for(tmp_path):
    path = tmp_path / "exp.yaml"
    path.write_text("task:\n  train_data: {global_batch_size: 2, pseudo_label_data: {}}\n")
    missing = [
        "task.train_data.input_path",
        "task.train_data.pseudo_label_data.input_path",
        "task.model.input_size",
    ]
    assert f"exp.yaml: missing {', '.join(missing)}." in refusal(path)
    values = ["/a*, ~/b*", "gs://c/d*", "[8, 8, 3]"]
    config = imported(path, *map("=".join, zip(missing, values, strict=True)))
    assert [each["input_path"] for each in config["datasets"].values()] == [
        "gs://c/d*",
        ["/a*", "~/b*"],
    ]
    assert "command line:1: task.train_data: unknown key" in refusal(path, "task.train_data.x=1")
    assert "expected NAME=VALUE" in refusal(path, "train_data")


@pytest.mark.parametrize("name", ["pseudo_label_data", "validaton_data", "eval"])
def test_a_block_in_the_wrong_place_is_not_passed_over(tmp_path, name):
    path = experiment(tmp_path)
    assert "rename, move or remove" in refusal(path, f"task.{name}.input_path=x")


def test_wrong_indentation_is_not_passed_over(tmp_path):
    path = tmp_path / "exp.yaml"
    text = manual_blocks("yml")[0]
    path.write_text(text + "  aug_crop: false\n")
    assert "exp.yaml:15: task.aug_crop: belongs inside train_data" in refusal(path)
    path.write_text(text + "\xa0" * 4 + "aug_crop: false\n")
    assert "line 15 has a no-break space" in refusal(path)


def test_a_null_policy_for_pseudo_rows_is_pointed_out(tmp_path):
    for fields, noted in (({}, False), ({"aug_type": None}, True)):
        result = run_import(experiment(tmp_path, aug_type=RANDAUG, **pseudo(**fields)))
        assert ("omit it to inherit it" in result.stderr) == noted


def test_a_repeated_key_matters_only_in_the_data(tmp_path):
    path = experiment(tmp_path)
    text = path.read_text()
    path.write_text(text + "  train_steps: 2\n")
    assert "train_data" in imported(path)["pipelines"]
    path.write_text(text.replace("    input_path:", "    input_path: x\n    input_path:"))
    assert "'input_path' is given twice" in refusal(path)


@pytest.mark.parametrize("line_end", ["\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_however_it_was_saved(tmp_path, line_end, encoding):
    path = tmp_path / "exp.yaml"
    text = manual_blocks("yml")[0].replace("imagenet/", "é 1/")
    path.write_text(text)
    clean = imported(path)
    assert clean["datasets"]["train_data"]["input_path"] == f"{tmp_path}/é 1/train*"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert imported(path) == clean


def test_the_manuals_experiments(tmp_path):
    path = tmp_path / "exp.yaml"
    classification, detection = manual_blocks("yml")
    path.write_text(classification)
    source = imported(path)["pipelines"]["train_data"]["sources"][1]
    assert {"rand_augment": {"magnitude": 15}} in source["transforms"]
    path.write_text(detection)
    assert imported(path)["pipelines"]["train_data"]["detection"]["include_mask"]
