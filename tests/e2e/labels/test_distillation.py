"""Fixed augmentations, and a teacher's stored output for each."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import golden
import ladle
from devtools import images, tfrecord
from support import NORMALIZE, call, column, digest, jpeg, read, record, take, write_config

RECORDS, K, CLASSES = 10, 4, 6
FLIP = {"random_flip": {}}
STORED = Path(__file__).with_name("stored")


def crop(size=16, **more):
    return {"random_resized_crop": {"size": size, **more}}


CROP_AND_FLIP = (crop(), FLIP)


def spec(source=None, transforms=CROP_AND_FLIP, rows=6, **fields):
    source = {"dataset": "pool", "num_augmentations": K, **(source or {})}
    return {
        "global_batch_size": rows,
        "num_classes": CLASSES,
        "sources": [source],
        "transforms": list(transforms),
        **fields,
    }


def scoring(source=None, *args, **fields):
    return spec({"unlabeled": True, **(source or {})}, *args, is_training=False, **fields)


def student(labels, *args, source=None, **fields):
    labels = {"version": labels} if isinstance(labels, str) else labels
    return spec({"labels": labels, **(source or {})}, *args, **{"soft_targets": {}, **fields})


def features(pixels):
    """A function of each image that any other crop changes, and that no other row does."""
    rows = pixels.reshape(len(pixels), -1).astype(np.int64)
    weights = np.random.default_rng(0).integers(0, 1000, (rows.shape[1], CLASSES))
    return (rows @ weights % 997 + 1).astype(np.float32)


def teacher(pixels):
    scores = features(pixels) ** 3
    return scores / scores.sum(1, keepdims=True)


def score(server, version, pipeline=None, world_size=1, **options):
    for rank in range(world_size):
        with (
            ladle.Loader(server.address, pipeline or scoring(), rank, world_size) as loader,
            loader.write_labels(version, **options) as writer,
        ):
            for batch in loader:
                writer.add(batch, teacher(batch["image"]))
    return writer.close()


def assert_targets_are_the_teachers(batches, rtol=0):
    expected = teacher(column(batches, "image"))
    np.testing.assert_allclose(column(batches, "target"), expected, rtol=1e-6)
    assert (column(batches, "label") == expected.argmax(1)).all()
    np.testing.assert_allclose(column(batches, "confidence"), expected.max(1), rtol=rtol)


def turns(batches):
    """The augmentations that each record showed, in order."""
    shown = {}
    for index, number in zip(
        column(batches, "index"), column(batches, "augmentation"), strict=True
    ):
        shown.setdefault(int(index), []).append(int(number))
    return shown


def write_pool(folder, shards=(range(6), range(6, RECORDS))):
    for number, seeds in enumerate(shards):
        tfrecord.write_shard(folder / f"pool-{number}", [record(jpeg(i), i % 2) for i in seeds])
    return write_config(folder, {"pool": {"input_path": "pool-*", "labels_dir": "labels"}})


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("pool")), threads=2) as running:
        score(running, "teacher", world_size=3)
        yield running


@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": True, "run_length": 2}])
def test_an_evaluation_yields_each_records_augmentations_next_to_each_other(pool, order):
    batches = read(pool, scoring(**order))
    assert column(batches, "augmentation").tolist() == [*range(K)] * RECORDS + [-1] * 2
    index = column(batches, "index")[:-2].reshape(RECORDS, K)
    assert (index == index[:, :1]).all()
    assert sorted(index[:, 0]) == list(range(RECORDS))
    assert len(np.unique(column(batches, "image")[:-2], axis=0)) == RECORDS * K


def test_an_augmentation_depends_on_nothing_but_the_record_and_its_own_seed(pool):
    fixed = column(read(pool, scoring()), "image")[:-2].reshape(RECORDS, K, 16, 16, 3)
    other = spec(seed=9, rows=8)
    other["sources"].insert(0, {"dataset": "pool"})
    for batch in read(pool, other, 12):
        assert batch["augmentation"][:4].tolist() == [-1] * 4
        assert (batch["image"][4:] == fixed[batch["index"][4:], batch["augmentation"][4:]]).all()
    reseeded = read(pool, scoring({"augmentation_seed": 1}), 1)[0]["image"]
    assert not any(np.array_equal(a, b) for a, b in zip(reseeded[:K], fixed[0], strict=True))


@pytest.mark.parametrize("fields", [{}, {"repeats": 3}, {"run_length": 2}])
def test_training_takes_them_in_turn(pool, fields):
    for shown in turns(read(pool, spec(**fields), 15)).values():
        assert shown == [turn % K for turn in range(len(shown))]
        assert len(shown) > K


@pytest.mark.parametrize(("rows", "steps"), [(5, 2), (8, 2), (4, 2), (32, 1)])
def test_the_turn_goes_on_when_each_epoch_starts_a_pass(pool, rows, steps):
    with ladle.Loader(pool.address, spec(rows=rows)) as loader:
        for epoch in range(K + 2):
            assert set(column(take(loader, steps), "augmentation")[:RECORDS]) == {epoch % K}
            loader.switch(new_pass=True)


def test_the_turn_goes_on_after_other_switches_and_a_resume(pool):
    with ladle.Loader(pool.address, student("teacher", rows=5)) as loader:
        take(loader, 3)
        loader.switch(data_ratio=1, overrides={"dtype": "float64"})
        assert column(take(loader, 2), "augmentation").tolist() == [1] * 5 + [2] * 5
        loader.switch(labels={"per_class": 1})
        state, after = json.loads(json.dumps(loader.state_dict())), take(loader, 3)
    assert after[0]["augmentation"][0] == 3
    assert_targets_are_the_teachers(after)
    with ladle.Loader(pool.address, student("teacher", rows=5)) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 3)) == digest(after)


@pytest.mark.parametrize("fields", [{"seed": 5}, {"repeats": 2}, {"cycle_length": 2}])
def test_each_row_has_the_output_for_its_own_crop(pool, fields):
    for rank in range(2):
        batches = read(pool, student("teacher", **fields), 9, rank=rank, world_size=2)
        assert_targets_are_the_teachers(batches)


def test_label_and_confidence_are_the_crops_without_soft_targets(pool):
    batches = read(pool, spec({"labels": {"version": "teacher"}}), 7)
    assert (column(batches, "confidence") == teacher(column(batches, "image")).max(1)).all()


def test_top_classes_are_stored_in_few_bytes(pool):
    info = score(pool, "top", top_k=2)
    assert (info["num_augmentations"], info["num_scored"], info["top_k"]) == (K, RECORDS, 2)
    batches = read(pool, student("top"), 7)
    best = np.sort(teacher(column(batches, "image")))[:, -2:]
    expected = np.hstack([np.repeat(1 - best.sum(1, keepdims=True), 4, 1) / 4, best])
    np.testing.assert_allclose(np.sort(column(batches, "target")), expected, atol=1e-6)
    assert score(pool, "top-3", top_k=3)["bytes"] - info["bytes"] == RECORDS * K * 6


def test_selection_goes_by_the_mean_and_balanced_copies_differ(pool):
    scored = teacher(column(read(pool, scoring()), "image")[:-2])
    mean = scored.reshape(RECORDS, K, CLASSES).mean(1)
    bar = float(np.median(mean.max(1)))
    rows = read(pool, student({"version": "teacher", "min_confidence": bar}), 3)
    assert set(column(rows, "index")) == set(np.flatnonzero(mean.max(1) >= bar))

    weights = np.ones(CLASSES)
    weights[mean[0].argmax()] = 3
    pipeline = student({"version": "teacher", "class_weights": weights.tolist()}, rows=1)
    slots = RECORDS + 2 * (mean.argmax(1) == mean[0].argmax()).sum()
    one_pass = read(pool, pipeline, slots)
    assert sorted(turns(one_pass)[0]) == [0, 1, 2]
    assert_targets_are_the_teachers(one_pass)


def test_mixup_blends_the_outputs_of_both_crops(pool):
    mixup = {"mixup_and_cutmix": {"cutmix_alpha": 0, "mode": "batch"}}
    plain = read(pool, student("teacher"), 1)[0]
    mixed = read(pool, student("teacher", batch_transforms=[mixup]), 1)[0]
    own, partner = plain["image"][0], plain["image"][-1]
    weight = ((mixed["image"][0] - partner) * (own - partner)).sum() / ((own - partner) ** 2).sum()
    expected = weight * plain["target"] + (1 - weight) * plain["target"][::-1]
    np.testing.assert_allclose(mixed["target"], expected, atol=1e-4)

    with (
        ladle.Loader(pool.address, spec(batch_transforms=[mixup])) as loader,
        pytest.raises(ladle.ConfigError, match="mixup_and_cutmix"),
    ):
        loader.write_labels("mixed")


def test_size_normalisation_and_the_tensors_form_may_differ(pool):
    expected = column(read(pool, student("teacher"), 2), "target")
    for transforms, fields in [
        ([crop([8, 24]), FLIP, NORMALIZE], {"dtype": "float16", "layout": "chw"}),
        ([crop(40), FLIP, {"resize": {"size": 8}}], {"dtype": "uint8", "channels": "bgr"}),
    ]:
        batches = read(pool, student("teacher", transforms, **fields), 2)
        assert (column(batches, "target") == expected).all()


SCALABLE = [
    {"random_vertical_flip": {}},
    {"torchvision_color_jitter": {"brightness": 0.4, "hue": 0.1}},
    {"random_affine": {"degrees": 40, "translate": [0.3, 0.3], "shear_x": 20}},
    {"random_apply": {"transforms": [{"random_rotation": {"degrees": 90}}]}},
    {"torchvision_rand_augment": {"magnitude": 15}},
    {"torchvision_auto_augment": {}},
    {"pillow_auto_augment": {}},
    {"timm_rand_augment": {"config": "rand-m9-mstd0.5-inc1"}},
]


@pytest.mark.parametrize("op", SCALABLE, ids=lambda op: next(iter(op)))
def test_where_another_size_is_accepted_it_shows_the_same_crop(pool, op):
    version = "sized-" + next(iter(op))
    score(pool, version, scoring({}, [crop(96), op], rows=40))
    large, small = (
        read(pool, student(version, [crop(side), op], rows=40), 1)[0]["image"] for side in (96, 48)
    )
    coarse = [
        each.reshape(40, 6, side, 6, side, 3).mean((2, 4))
        for each, side in ((large, 16), (small, 8))
    ]
    distances = np.abs(coarse[0][:, None] - coarse[1][None]).mean((2, 3, 4))
    assert (distances.argmin(1) == np.arange(40)).all()
    assert distances.diagonal().max() < 12


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"source": {"num_augmentations": 5}}, "num_augmentations was 4 and is now 5;"),
        (
            {"source": {"num_augmentations": 0}},
            "shows: num_augmentations was 4 and is now unset; use",
        ),
        ({"source": {"augmentation_seed": 2}}, "augmentation_seed was 0 and is now 2"),
        ({"channels": "gray"}, "channels was unset and is now gray"),
        ({"transforms": [crop()]}, r"transforms\[1\].random_flip was \{\} and is now unset"),
        ({"transforms": [FLIP, crop()]}, r"transforms\[0\].random_flip was unset"),
        (
            {"transforms": [crop(scale=[0.5, 1]), FLIP]},
            r"random_resized_crop was \{\} and is now \{scale: \[0.5, 1\]\}",
        ),
        ({"transforms": [crop(), FLIP, NORMALIZE, {"random_erasing": {}}]}, "random_erasing"),
        ({"views": {"weak": {}}}, "views.weak was unset"),
    ],
)
def test_any_other_difference_is_named(pool, change, named):
    change = dict(change)
    transforms = change.pop("transforms", [crop(), FLIP])
    with pytest.raises(ladle.ConfigError, match=named):
        read(pool, student("teacher", transforms, **change), 1)


@pytest.mark.parametrize(
    ("op", "size"),
    [
        ({"rand_augment": {"cutout_const": 2}}, 32),
        ({"cutout": {"size": 4}}, 32),
        ({"random_crop": {"size": 12}}, 32),
        ({"random_choice": {"transforms": [{"gaussian_blur": {"kernel_size": 3}}]}}, 32),
        ({"timm_rand_augment": {"config": "rand-m9", "ops": ["translate_x"]}}, 32),
        ({"random_rotation": {"degrees": 30}}, [16, 32]),
    ],
    ids=lambda each: next(iter(each)) if isinstance(each, dict) else "",
)
def test_a_size_that_changes_what_a_later_op_shows_is_refused(pool, op, size):
    version = "pinned-" + next(iter(op))
    score(pool, version, scoring({}, [crop(), op], rows=40))
    with pytest.raises(ladle.ConfigError, match="end with a `resize`"):
        read(pool, student(version, [crop(size), op]), 1)
    read(pool, student(version, [crop([16, 16]), op, {"resize": {"size": size}}]), 1)


def test_one_label_an_image_is_not_taken_for_outputs_of_crops(pool):
    score(pool, "plain", scoring({"num_augmentations": 0}))
    with pytest.raises(ladle.ConfigError, match="num_augmentations was unset and is now 4"):
        read(pool, student("plain"), 1)


def test_a_switch_may_change_the_size_but_not_the_crops(pool):
    with ladle.Loader(pool.address, student("teacher")) as loader:
        loader.switch(overrides={"transforms": [crop(24), FLIP]})
        assert next(loader)["image"].shape[1] == 24
        with pytest.raises(ladle.ConfigError, match="random_flip"):
            loader.switch(overrides={"transforms": [crop(24)]})


def test_views_are_part_of_the_recipe(pool):
    def views(weak, strong):
        return {
            "weak": {"transforms": [crop(weak)]},
            "strong": {"from": "weak", "transforms": [{"resize": {"size": strong}}, FLIP]},
        }

    with (
        ladle.Loader(pool.address, scoring({}, [], views=views(16, 8))) as loader,
        loader.write_labels("views") as writer,
    ):
        for batch in loader:
            writer.add(batch, teacher(batch["weak"]))
    batch = read(pool, student("views", [], views=views(16, 12)), 1)[0]
    np.testing.assert_allclose(batch["target"], teacher(batch["weak"]), rtol=1e-6)
    with pytest.raises(ladle.ConfigError, match=r"views.weak.transforms\[0\]"):
        read(pool, student("views", [], views=views(20, 8)), 1)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_embeddings(pool, dtype):
    with ladle.Loader(pool.address, scoring()) as loader, loader.write_labels(dtype) as writer:
        for batch in loader:
            writer.add(batch, embedding=features(batch["image"]).astype(dtype))
    assert (writer.close()["embedding_size"], writer.close()["num_classes"]) == (CLASSES, 0)
    pipeline = student(dtype, rows=8)
    pipeline["sources"].insert(0, {"dataset": "pool"})
    for batch in read(pool, pipeline, 6):
        assert batch["embedding"].dtype == dtype
        assert (batch["embedding"][4:] == features(batch["image"][4:])).all()
        assert not batch["embedding"][:4].any()
        assert batch["label"].tolist() == [*batch["index"][:4] % 2, -1, -1, -1, -1]
        assert not batch["target"][4:].any()
    with pytest.raises(ladle.ConfigError, match="embeddings"):
        read(pool, student({"version": dtype, "per_class": 1}), 1)
    with pytest.raises(ladle.ConfigError, match="no stored embedding"):
        read(pool, student(dtype, batch_transforms=[{"mixup_and_cutmix": {}}]), 1)


def test_bad_outputs_are_refused(pool):
    def refused(pipeline, message, **outputs):
        with ladle.Loader(pool.address, pipeline) as loader:
            writer = loader.write_labels(f"bad-{next(numbers)}")
            with pytest.raises(ladle.ConfigError, match=message):
                writer.add(next(loader), **outputs)

    numbers, ones = itertools.count(), np.ones((6, CLASSES), np.float16)
    refused(scoring(), "NaN or infinity", embedding=ones * np.inf)
    refused(scoring(), r"shape \(5, 6\), not \(6, size\)", embedding=ones[:5])
    refused(scoring(), "either", embedding=ones, probabilities=ones / CLASSES)
    refused(scoring(), "softmax", probabilities=ones)
    refused(scoring({"num_augmentations": 0}), "which may be 1", embedding=ones)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (spec({"num_augmentations": 4097}), "num_augmentations"),
        (spec({"num_augmentations": -1}), "num_augmentations"),
        (spec({"num_augmentations": 0, "augmentation_seed": 1}), "goes with num_augmentations"),
        (spec({}, [{"cntk_crop": {"crop_type": "multi_view10", "size": 8}}], 10), "multi_view10"),
    ],
)
def test_bad_settings_are_refused(pool, pipeline, message):
    with pytest.raises(ladle.ConfigError, match=message):
        read(pool, pipeline, 1)


def test_a_partly_scored_record_is_unscored(pool):
    with ladle.Loader(pool.address, scoring()) as loader, loader.write_labels("part") as writer:
        for batch in take(loader, 3):
            writer.add(batch, teacher(batch["image"]))
    assert writer.close()["num_scored"] == 4
    assert set(column(read(pool, student("part"), 2), "index")) == {0, 1, 2, 3}

    with ladle.Loader(pool.address, scoring(rows=3)) as loader:
        writer, batch = loader.write_labels("none"), next(loader)
        writer.add(batch, teacher(batch["image"]))
        with pytest.raises(ladle.ConfigError, match="no record has an output for each"):
            writer.close()


def test_scoring_resumes_in_the_middle_of_a_record_on_another_server(serve, tmp_path, pool):
    config = write_pool(tmp_path)
    first = serve(config)
    with ladle.Loader(first.address, scoring()) as loader:
        writer = loader.write_labels("teacher")
        for batch in take(loader, 1):
            writer.add(batch, teacher(batch["image"]))
        state = loader.state_dict()
        batch = next(loader)
        writer.add(batch, teacher(batch["image"]))
        writer.flush()
    first.stop()

    second = serve(config)
    with pytest.raises(ladle.ConfigError, match=r"begun on other crops: transforms\[1\]"):
        score(second, "teacher", scoring({}, [crop()]))
    with pytest.raises(ladle.ConfigError, match="conflicts"):
        score(second, "teacher", scoring({}, [crop(8), FLIP]))
    with ladle.Loader(second.address, scoring()) as loader:
        loader.load_state_dict(state)
        with loader.write_labels("teacher") as writer:
            for batch in loader:
                writer.add(batch, teacher(batch["image"]))
    # Neither the ranks nor the interruption leave a trace.
    assert writer.close()["hash"] == score(pool, "teacher")["hash"]


def test_outputs_stay_right_when_the_pool_grows_and_is_reordered(serve, tmp_path):
    score(serve(write_pool(tmp_path)), "teacher")
    grown = serve(write_pool(tmp_path, [range(20, 23), range(6, RECORDS), range(6)]))
    batches = read(grown, student("teacher"), 7)
    assert set(column(batches, "index")) == set(range(3, 3 + RECORDS))
    assert_targets_are_the_teachers(batches)


def test_a_teacher_adds_to_its_base_and_corrections_lie_over_both(pool):
    def write(version, steps, **options):
        with (
            ladle.Loader(pool.address, scoring(rows=8)) as loader,
            loader.write_labels(version, **options) as writer,
        ):
            for batch in list(loader)[steps]:
                writer.add(batch, teacher(batch["image"]))

    write("half", slice(2))
    write("whole", slice(2, None), base="half")
    batches = read(pool, student("whole", rows=RECORDS), K)
    assert len(turns(batches)) == RECORDS
    assert_targets_are_the_teachers(batches)
    with pytest.raises(ladle.ConfigError, match="random_flip"):
        score(pool, "other", scoring({}, [crop()]), base="half")

    client = ladle.Client(pool.address)
    client.correct_labels("pool", "fix", {client.read_labels("pool", "whole")["key"][0]: 5})
    rows = read(pool, student({"version": "whole", "corrections": "fix"}, rows=RECORDS), K)
    corrected = column(rows, "target")[column(rows, "index") == 0]
    assert corrected.tolist() == [[0, 0, 0, 0, 0, 1]] * K


def test_a_substitute_has_its_own_output(serve, tmp_path):
    whole = images.encode(images.photo(1, 40, 48))
    photos = [jpeg(0), whole[: len(whole) - 200], jpeg(2), jpeg(3)]
    tfrecord.write_shard(tmp_path / "pool-0", [record(each, 0) for each in photos])
    datasets = {"pool": {"input_path": "pool-*", "labels_dir": "labels"}}
    server = serve(write_config(tmp_path, datasets))
    assert score(server, "teacher", scoring(on_error="skip"))["num_scored"] == 3
    fixed = column(read(server, scoring(on_error="skip")), "image")[:16].reshape(4, K, 16, 16, 3)
    for batch in read(server, spec(on_error="skip"), 4):
        assert 1 not in batch["index"]
        assert (batch["image"] == fixed[batch["index"], batch["augmentation"]]).all()


def test_damage_to_an_output_is_noticed_when_it_is_read(serve, tmp_path):
    server = serve(write_pool(tmp_path))
    score(server, "teacher")
    with ladle.Loader(server.address, student("teacher", shuffle=False), prefetch=1) as loader:
        next(loader)
        with (tmp_path / "labels/teacher.labels").open("r+b") as file:
            file.seek(3 * (CLASSES * 4 + 3))
            file.write(b"\xff")
        with pytest.raises(ladle.DataError, match=r"teacher\.labels"):
            take(loader, 100)


STORED_RECIPE = [
    crop(8, scale=[0.25, 1], interpolation=["linear", "cubic"]),
    {"random_apply": {"transforms": [{"random_rotation": {"degrees": 30}}], "probability": 0.7}},
    FLIP,
]


def test_a_version_from_an_earlier_release_still_has_its_crops(serve_shards):
    """It fails if the draws, the recipe's wording or the file's layout change."""
    server = serve_shards(pool=(golden.records(), {"labels_dir": str(STORED)}))
    # NumPy's powers differ in the last bit between CPUs, and this version came from another.
    assert_targets_are_the_teachers(read(server, student("crops", STORED_RECIPE), 6), rtol=1e-6)


def test_a_row_is_explained_with_its_augmentation(pool):
    pipeline = student("teacher")
    batch = read(pool, pipeline, 3)[2]
    told = call(pool, "ExplainRow", overrides=json.dumps(pipeline), step=2, row=1)
    assert (told.augmentation, told.confidence) == (1, batch["confidence"][1])
