"""Selecting by labels, labels inside records, and soft targets."""

import json

import numpy as np
import pytest

import ladle
from commands import run
from devtools import tfrecord
from devtools.selection import numpy_selection
from files import dot
from support import call, column, pipeline, read
from teachers import (
    CLASSES,
    RECORDS,
    one_pass,
    predictions,
    publish,
    selecting,
    student,
    write_pool,
)

P = predictions(0)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("pool"))) as server:
        publish(server, "round-1", P)
        publish(server, "top", P, top_k=2)
        yield server


def report(server, labels, **fields):
    return ladle.Client(server.address).describe(selecting(labels, **fields))["sources"][0][
        "selection"
    ]


@pytest.mark.parametrize("seed", range(25))
def test_selection_equals_numpy(taught, seed):
    rng = np.random.default_rng(seed)
    # Drawn from few rows, so that there are ties.
    probabilities = predictions(seed)[rng.integers(0, 30, RECORDS)]
    publish(taught, f"seed{seed}", probabilities, top_k=[None, 1, 5][seed % 3])
    rules = {
        "min_confidence": [
            0.0,
            float(probabilities[0].max()),
            rng.uniform(0, 0.7, CLASSES).tolist(),
        ][rng.integers(3)],
        "per_class": [None, 3, 20][rng.integers(3)],
        "balance": bool(rng.integers(2)),
    }
    lowest = np.asarray(rules["min_confidence"])
    rules["max_confidence"] = [
        1.0,
        max(float(probabilities[0].max()), 0.7),
        (lowest + (1 - lowest) * rng.uniform(0.3, 1, CLASSES)).tolist(),
    ][seed // 3 % 3]
    labels = {"version": f"seed{seed}", **{k: v for k, v in rules.items() if v is not None}}
    expected = numpy_selection(probabilities, **rules)
    order = [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer_size": 7}][rng.integers(3)]
    rows = one_pass(taught, labels, **order)
    assert np.sort(rows["index"]).tolist() == expected.tolist()
    assert (rows["label"] == probabilities.argmax(1)[rows["index"]]).all()

    told = report(taught, labels)
    kept = np.bincount(probabilities.argmax(1)[np.unique(expected)], minlength=CLASSES)
    in_a_pass = np.bincount(rows["label"], minlength=CLASSES)
    confident = len(numpy_selection(probabilities, rules["min_confidence"]))
    within = len(numpy_selection(probabilities, **rules | {"per_class": None, "balance": False}))
    assert told == {
        **dict.fromkeys(["changed", "removed", "corrected", "excluded", "lapsed_corrections"], 0),
        "unscored": 0,
        "below_confidence": RECORDS - confident,
        "above_confidence": confident - within,
        "over_class_limit": within - kept.sum(),
        "kept": kept.sum(),
        "pass_records": len(expected),
        "confidence_histogram": np.histogram(probabilities.max(1), 20, (0, 1))[0].tolist(),
        "kept_per_class": kept.tolist(),
        "num_empty_classes": (kept == 0).sum(),
        "empty_classes": np.flatnonzero(kept == 0).tolist(),
        "pass_records_per_class": in_a_pass.tolist() if len(expected) > kept.sum() else [],
        "max_repeat_factor": (in_a_pass / np.maximum(kept, 1)).max(),
    }


def test_a_max_confidence_of_1_keeps_what_rounding_put_above_it(taught):
    publish(taught, "rounded", np.eye(CLASSES, dtype=np.float32) * 1.001)
    assert report(taught, {"version": "rounded", "max_confidence": 1})["kept"] == CLASSES


def test_a_switch_sets_and_drops_max_confidence(taught):
    with ladle.Loader(taught.address, student("round-1")) as loader:
        loader.switch(labels={"max_confidence": 0.5})
        loader.switch(labels={"unset": ["max_confidence"]}, step=5)
        highest = [next(loader)["confidence"][4:].max() for _ in range(10)]
    assert max(highest[:5]) <= 0.5 < min(highest[5:])


def test_each_training_pass_is_the_selection_in_a_new_order(taught):
    expected = numpy_selection(P, 0.5, 9, True)
    labels = {"version": "round-1", "min_confidence": 0.5, "per_class": 9, "balance": True}
    index = one_pass(taught, labels, is_training=True, num_passes=2)["index"]
    first, second = index[: 2 * len(expected)].reshape(2, -1)
    assert len(index) < 2 * len(expected) + 32
    assert sorted(first) == sorted(second) == expected.tolist()
    assert (first != second).any()


def test_a_labeled_subset_follows_its_own_seed(taught):
    def subset(k, subset_seed=0, **fields):
        labels = {"subset_per_class": k, "subset_seed": subset_seed}
        rows = one_pass(taught, labels, dataset="labeled", **fields)
        assert np.bincount(rows["label"]).tolist() == [k] * CLASSES
        assert (rows["label"] == rows["index"] % CLASSES).all()
        return set(rows["index"].tolist())

    assert subset(1) < subset(3) == subset(3, seed=9, shuffle=True)
    assert len(set().union(*(subset(1, seed) for seed in range(30)))) == 33


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            selecting({"version": "top", "min_confidence": 1}),
            "keeps no record: all 90 .* highest confidence is 0.9",
        ),
        (selecting({"per_class": 3}), "keeps no record: none has a label"),
        (
            selecting({"version": "top", "min_confidence": 30}),
            r"sources\[0\].labels: min_confidence is 30",
        ),
        (
            selecting({"version": "top", "min_confidence": [0.1, 0.2]}),
            "one for each of the 7 classes",
        ),
        (
            selecting({"version": "top", "max_confidence": 0.1}),
            "all 90 labels are above max_confidence, and the lowest confidence is 0.[23]",
        ),
        (
            selecting({"version": "top", "min_confidence": 0.5, "max_confidence": 0.5}),
            r"\d+ labels are below min_confidence, and the other \d+ are above max_confidence",
        ),
        (selecting({"version": "top", "max_confidence": 30}), "max_confidence is 30"),
        (
            selecting({"version": "top", "max_confidence": [0.1, 0.2]}),
            "max_confidence has 2 values",
        ),
        (
            selecting(
                {"version": "top", "min_confidence": 0.5, "max_confidence": [1, 0.4] + [1] * 5}
            ),
            "min_confidence, 0.5, is above max_confidence, 0.4, for class 1",
        ),
        (
            selecting({"max_confidence": 0.9}, dataset="labeled"),
            "all 33 labels are above max_confidence, and the lowest confidence is 1",
        ),
        (selecting({"version": "top", "per_class": 0}), "per_class is 0"),
        (selecting({"version": "top"}, num_classes=8), "has 7 classes, but num_classes is 8"),
        (selecting({"version": "top"}, dataset="labeled"), "give it a labels_dir"),
        (selecting({"version": "top"}, is_multilabel=True), "one class a record"),
        (
            pipeline("", sources=[{"dataset": "pool", "unlabeled": True, "labels": {}}]),
            "remove one of the two",
        ),
        (pipeline("labeled", soft_targets={}), "soft_targets needs num_classes"),
        (student("top", soft_targets={"temperature": 0}), "temperature is 0"),
    ],
)
def test_mistakes_are_refused(taught, spec, message):
    with pytest.raises(ladle.ConfigError, match=message):
        ladle.Client(taught.address).describe(spec)


@pytest.mark.parametrize("version", ["round-1", "top"])
@pytest.mark.parametrize(("temperature", "smoothing"), [(1, 0), (0.5, 0.1), (4, 0), (0.001, 0)])
def test_soft_targets(taught, version, temperature, smoothing):
    settings = {"temperature": temperature, "label_smoothing": smoothing}
    (batch,) = read(taught, student(version, soft_targets=settings), 1)
    teacher = P[batch["index"][4:]].astype(np.float64)
    if version == "top":
        kept = teacher >= np.sort(teacher)[:, [-2]]
        teacher = np.where(
            kept, teacher, (1 - (teacher * kept).sum(1, keepdims=True)) / (CLASSES - 2)
        )
    teacher = (teacher / teacher.max(1, keepdims=True)) ** (1 / temperature)
    expected = np.vstack(
        [np.eye(CLASSES)[batch["label"][:4]], teacher / teacher.sum(1, keepdims=True)]
    )
    np.testing.assert_allclose(
        batch["target"], expected * (1 - smoothing) + smoothing / CLASSES, atol=1e-6
    )
    assert batch["source"].tolist() == [0] * 4 + [1] * 12
    assert batch["confidence"].tolist() == [1] * 4 + P[batch["index"][4:]].max(1).tolist()


def test_unlabeled_rows_and_padding_have_no_target(taught):
    sources = [{"dataset": "labeled"}, {"dataset": "labeled", "unlabeled": True}]
    spec = pipeline("", 50, sources=sources, is_training=False, num_classes=CLASSES)
    batches = read(taught, {**spec, "soft_targets": {"label_smoothing": 0.2}})
    np.testing.assert_allclose(column(batches, "target").sum(1), [1] * 33 + [0] * 67, atol=1e-6)
    assert column(batches, "confidence").tolist() == [1] * 33 + [0] * 67


@pytest.mark.parametrize("more", [{}, {"label_field": "target"}])
def test_mixup_blends_targets_as_it_does_pixels(taught, more):
    spec = student("round-1", soft_targets={"label_smoothing": 0.1}, dtype="float32")
    (plain,) = read(taught, spec, 1)
    (mixed,) = read(
        taught, {**spec, "batch_transforms": [{"mixup_and_cutmix": {"cutmix_alpha": 0, **more}}]}, 1
    )
    own, after = plain["image"][:, 0, 0, 0], mixed["image"][:, 0, 0, 0]
    weight = (after - own[::-1]) / (own - own[::-1])
    assert weight.std() > 0.1
    for name in ("target", "confidence"):
        expected = (plain[name].T * weight + plain[name][::-1].T * (1 - weight)).T
        np.testing.assert_allclose(mixed[name], expected, atol=1e-4)


def test_an_explanation_names_the_version(taught):
    told = call(taught, "ExplainRow", overrides=json.dumps(student("top")), step=8, row=9)
    assert (told.label_version, told.confidence, getattr(told, "pass")) == (
        "top",
        P[told.index].max(),
        1,
    )


def records(**features):
    """One for each row of P, with each feature's value for it."""
    return [
        tfrecord.example(
            {
                "image/encoded": dot(i),
                **{key: np.atleast_1d(values[i]).tolist() for key, values in features.items()},
            }
        )
        for i in range(RECORDS)
    ]


TOP = np.argsort(-P, axis=1)[:, :3]
BACKGROUND_FIRST = np.pad(P, ((0, 0), (1, 0)))
LAYOUTS = {
    "noisy_student": (records(probabilities=P, prob=P.max(1), label=P.argmax(1)), {}),
    "dense_only": (records(probabilities=P), {}),
    "dense_from_1": (
        records(p=BACKGROUND_FIRST),
        {"probabilities_field_key": "p", "label_offset": -1},
    ),
    "top_k_from_1": (
        records(p=np.take_along_axis(P, TOP, 1), c=TOP + 1),
        {"probabilities_field_key": "p", "top_classes_field_key": "c", "label_offset": -1},
    ),
    "confidence": (records(label=P.argmax(1), score=P.max(1)), {"confidence_field_key": "score"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_inside_records(serve_shards, layout):
    # The second server takes the labels from the cache.
    for _ in range(2):
        server = serve_shards(pool=LAYOUTS[layout])
        rows = one_pass(server, {"min_confidence": 0.6, "per_class": 8}, soft_targets={})
        assert rows["index"].tolist() == numpy_selection(P, 0.6, 8).tolist()
    expected = P[rows["index"]]
    assert (rows["label"] == expected.argmax(1)).all()
    assert (rows["confidence"] == expected.max(1)).all()
    if layout == "confidence":
        expected = np.eye(CLASSES)[rows["label"]]
    if layout == "top_k_from_1":
        rows["target"], expected = (
            np.take_along_axis(t, TOP[rows["index"]], 1) for t in (rows["target"], expected)
        )
    np.testing.assert_allclose(rows["target"], expected, atol=1e-6)


def test_a_threshold_needs_confidences(serve_shards):
    server = serve_shards(pool=LAYOUTS["confidence"][0])
    with pytest.raises(ladle.ConfigError, match=r"can drop nothing.*confidence_field_key"):
        one_pass(server, {"min_confidence": 0.6})
    assert len(one_pass(server, {"min_confidence": 0})["index"]) == RECORDS


@pytest.mark.parametrize("background", [0, 1])
def test_noisy_students_shards_mix_with_imagenets(serve_shards, background):
    imagenet = records(**{"image/class/label": P.argmax(1) + 1})
    filtered, _ = LAYOUTS["noisy_student"]
    server = serve_shards(
        imagenet=(imagenet, {"label_offset": background - 1}),
        filtered=(filtered, {"label_offset": background}),
        unstated=filtered,
    )
    sources = [{"dataset": "imagenet"}, {"dataset": "filtered"}]
    spec = pipeline("", 64, sources=sources, num_classes=CLASSES + background, soft_targets={})
    (batch,) = read(server, spec, 1)
    assert (batch["label"] == P.argmax(1)[batch["index"]] + background).all()
    assert (batch["target"].argmax(1) == batch["label"]).all()
    sources[1] = {"dataset": "unstated"}
    with pytest.raises(ladle.ConfigError, match="state label_offset for 'unstated'"):
        read(server, spec, 1)


@pytest.mark.parametrize(
    ("dataset", "error", "message"),
    [
        (records(probabilities=np.log(P)), ladle.DataError, "record .*'probabilities': .* logits"),
        (
            records(probabilities=BACKGROUND_FIRST),
            ladle.DataError,
            "make 8 classes, but num_classes is 7",
        ),
        (
            records(label=P.argmax(1), prob=P.max(1) * 100),
            ladle.DataError,
            "'prob': a probability is",
        ),
        (
            (records(p=P), {"probabilities_field_key": "q"}),
            ladle.NotFoundError,
            "no feature 'q'; .* set probabilities_field_key",
        ),
    ],
)
def test_wrong_labels_inside_records_are_never_skipped(serve_shards, dataset, error, message):
    with pytest.raises(error, match=message):
        read(serve_shards(pool=dataset), pipeline("pool", num_classes=CLASSES, on_error="skip"), 1)


def test_features_that_only_look_like_a_teachers_can_be_turned_off(serve_shards):
    shard = records(label=P.argmax(1), probabilities=np.log(P), prob=P.max(1) * 100)
    server = serve_shards(pool=(shard, {"probabilities_field_key": "", "confidence_field_key": ""}))
    assert (read(server, pipeline("pool"), 1)[0]["confidence"] == 1).all()


def test_selecting_past_a_bad_record_needs_skip_and_is_in_the_plan(serve_shards):
    shard = records(label=np.where(np.arange(RECORDS) == 9, -1, P.argmax(1)))
    shard[5] = b"\xff not an example"
    server = serve_shards(pool=shard)
    with pytest.raises(ladle.DataError, match=r"record 5, .* set on_error: skip"):
        one_pass(server, {})
    assert set(range(RECORDS)) - set(one_pass(server, {}, on_error="skip")["index"]) == {5, 9}
    with pytest.raises(ladle.DataError, match="1 bad records, more than max_bad_records"):
        one_pass(server, {}, on_error="skip", max_bad_records=0)


def write_teacher_files(folder, probabilities, workers):
    for shard, start in enumerate(range(0, RECORDS, 40)):
        for worker in range(workers):
            rows = probabilities[start : start + 40][worker::workers]
            features = (
                {"probabilities": row.tolist(), "classes": int(row.argmax())} for row in rows
            )
            path = folder / f"train-info-{shard:05}-of-00003-{worker:05}"
            tfrecord.write_shard(path, map(tfrecord.example, features))


def run_import(config, version, *more):
    return run(
        "labels", "import", config, "pool", version, "train-info-*", *more, cwd=config.parent
    )


@pytest.mark.parametrize("workers", [1, 3])
def test_importing_noisy_students_teacher_files(serve, tmp_path, workers):
    config = write_pool(tmp_path)
    write_teacher_files(tmp_path, P, workers)
    assert "v: 90 of 90 records scored, all of 7 classes" in run_import(config, "v").stdout
    write_teacher_files(tmp_path, BACKGROUND_FIRST, workers)
    assert "make 8 classes, but num_classes is 7" in run_import(config, "wrong").stderr
    assert "the top 2 of 7" in run_import(config, "top", "--label-offset=-1", "--top-k=2").stdout

    server = serve(config)
    np.testing.assert_allclose(
        one_pass(server, {"version": "v"}, soft_targets={})["target"], P, rtol=1e-6
    )
    assert (one_pass(server, {"version": "top"})["label"] == P.argmax(1)).all()
    with pytest.raises(
        ladle.ConfigError, match=r"imported teacher's files.* state label_offset for 'labeled'"
    ):
        read(server, student("v"), 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "00001-of-00003-00002",
            None,
            "it has 14 predictions, but worker 0 of 2 had 20 images of shard 1",
        ),
        ("00001-of-00003-00000", None, "an earlier worker on this shard is missing"),
        ("00001-of-00003-00000", "00001-of-00004-00000", "one of 4 shards, but the dataset has 3"),
        ("00001-of-00003-00000", "copy", "does not tell which images"),
    ],
)
def test_teacher_files_that_do_not_fit_are_refused(tmp_path, old, new, message):
    config = write_pool(tmp_path)
    write_teacher_files(tmp_path, P, 3)
    (tmp_path / f"train-info-{old}").rename(tmp_path / (f"train-info-{new}" if new else "gone"))
    result = run_import(config, "v")
    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / "labels").exists()


def test_shards_that_sort_unlike_their_numbers_are_refused(tmp_path):
    config = write_pool(tmp_path)
    write_teacher_files(tmp_path, P, 1)
    (tmp_path / "pool-0").rename(tmp_path / "pool-10")
    assert "pool-10 before" in run_import(config, "v").stderr


def test_a_dropped_background_counts_the_same_in_records_and_in_teacher_files(
    serve, serve_shards, tmp_path
):
    with_background = np.hstack([np.full((RECORDS, 1), 0.4), P * 0.6])
    inside = serve_shards(inside=(records(probabilities=with_background), {"label_offset": -1}))
    config = write_pool(tmp_path)
    write_teacher_files(tmp_path, with_background, 1)
    run_import(config, "v", "--label-offset=-1")
    for rows in (one_pass(inside, {}, dataset="inside"), one_pass(serve(config), {"version": "v"})):
        np.testing.assert_allclose(rows["confidence"], P.max(1), rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_a_power_and_weights_decide_each_classs_share_of_a_pass(taught, seed):
    rng = np.random.default_rng(seed)
    power = [0, 0.5, 1, rng.random()][seed % 4]
    weights = rng.choice([0, 0.5, 0.8, 1, 3], CLASSES) if seed % 3 else np.ones(CLASSES)
    labels = {"version": "round-1", "balance_power": power, "class_weights": weights}
    kept = np.bincount(P.argmax(1), minlength=CLASSES) * (weights > 0)
    shares = np.where(kept > 0, kept ** (1.0 - power) * kept.max() ** power * weights, 0)
    shares /= weights[kept > 0].min()

    rows = one_pass(taught, labels)
    counts = np.bincount(rows["label"], minlength=CLASSES)
    assert np.abs(counts - shares).max() <= 0.5 + 1e-9
    times = np.bincount(rows["index"], minlength=RECORDS)
    for label in np.flatnonzero(kept):
        own = np.flatnonzero(P.argmax(1) == label)
        by_confidence = times[own[np.argsort(-P.max(1)[own])]]
        assert (np.diff(by_confidence) <= 0).all()
        assert 1 <= by_confidence[-1] >= by_confidence[0] - 1
    told = report(taught, labels)
    assert told["kept_per_class"] == kept.tolist()
    assert (told["pass_records_per_class"] or told["kept_per_class"]) == counts.tolist()
    assert told["over_class_limit"] == RECORDS - kept.sum()


def test_the_powers_one_and_zero_are_balance_and_none(taught):
    def index(**rules):
        return one_pass(taught, {"version": "round-1", "per_class": 40, **rules})["index"].tolist()

    assert index(balance_power=1) == index(balance=True)
    assert index(balance_power=0) == index(class_weights=[2] * CLASSES) == index()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"balance_power": 1.5}, "balance_power is 1.5"),
        ({"balance_power": 0.5, "balance": True}, "give one of the two"),
        ({"class_weights": [1, 2]}, "class_weights has 2 values; give one for each of the 7"),
        ({"class_weights": [-1] * CLASSES}, "class_weights is -1"),
        ({"class_weights": [0] * CLASSES}, "keeps no record"),
        ({"class_weights": [1e-300, *[1] * 6]}, "give 0 to drop a class"),
    ],
)
def test_impossible_weights_are_refused(taught, rules, message):
    with pytest.raises(ladle.ConfigError, match=message):
        report(taught, {"version": "round-1", **rules})
