"""Changing a pipeline's own fields in the middle of a run."""

import json

import numpy as np
import pytest

import ladle
from devtools import tfrecord
from support import column, digest, jpeg, pipeline, read, record, take, write_config

RECORDS = {"few": 23, "many": 70}
MIXUP = [{"mixup_and_cutmix": {}}]


def sized(side, magnitude=5):
    policy = {"magnitude": magnitude, "cutout_const": 2}
    return [{"random_resized_crop": {"size": side}}, {"rand_augment": policy}]


SOURCES = [{"dataset": "few"}, {"dataset": "many", "data_ratio": 2}]
SPEC = pipeline("", 12, sized(8), sources=SOURCES, num_classes=5)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("switching")
    for name, count in RECORDS.items():
        tfrecord.write_shard(folder / name, [record(jpeg(i, 16, 20), i % 5) for i in range(count)])
    datasets = {name: {"input_path": name} for name in RECORDS}
    for name in ("cat", "dog"):
        (folder / "pets" / name).mkdir(parents=True)
        for i in range(3):
            (folder / "pets" / name / f"{i}.jpg").write_bytes(jpeg(i, 16, 20))
    rows = "".join(f"pets/cat/{i}.jpg,{i % 2},{10 + i}\n" for i in range(3))
    (folder / "table.csv").write_text("image,label,age\n" + rows)
    datasets |= {"pets": {"input_path": "pets"}, "table": {"input_path": "table.csv"}}
    with ladle.serve(write_config(folder, datasets)) as running:
        yield running


def stream_of(batches, source):
    return column(batches, "index")[column(batches, "source") == source].tolist()


def resumed(server, spec, state, steps, **options):
    with ladle.Loader(server.address, spec, **options) as loader:
        loader.load_state_dict(json.loads(json.dumps(state)))
        return take(loader, steps)


def test_progressive_resizing_gives_the_batches_of_each_pipeline_in_turn(server):
    stages = [{"batch_transforms": MIXUP}, {"transforms": sized(12, 9)}, {"batch_transforms": []}]
    with ladle.Loader(server.address, SPEC, overrides=stages[0], prefetch=20) as loader:
        batches = take(loader, 2)
        loader.switch(step=6, **stages[2])
        loader.switch(step=3, overrides=stages[1])
        batches += take(loader, 7)
    overrides = {}
    for stage, start in zip(stages, (0, 3, 6), strict=True):
        overrides |= stage
        expected = read(server, SPEC, 3, start_step=start, overrides=overrides)
        assert digest(batches[start : start + 3]) == digest(expected)


def random_switches(rng):
    own = [SOURCES[0], {**SOURCES[1], "repeats": 1, "data_ratio": 1}]
    options = [
        lambda: {"global_batch_size": 12 * int(rng.integers(1, 4))},
        lambda: {"transforms": sized(int(rng.integers(6, 14)), int(rng.integers(10)))},
        lambda: {"global_batch_size": 24, "transforms": sized(6), "data_ratio": 0.5},
        lambda: {"dtype": "float16", "layout": "chw"},
        lambda: {"soft_targets": {"label_smoothing": 0.1}, "batch_transforms": []},
        lambda: {"batch_transforms": [{"one_hot": {}}], "unset": ["soft_targets"]},
        lambda: {"sources": own},
    ]
    chosen = [0, *rng.integers(len(options), size=4)]
    return [{**options[i](), "step": int(rng.integers(9))} for i in chosen]


@pytest.mark.parametrize("seed", range(8))
def test_passes_go_on_and_every_state_resumes_on_any_world_size(server, seed):
    rng = np.random.default_rng(seed)
    spec = SPEC
    if seed % 2:
        spec = {**SPEC, "sources": [{"dataset": "few", "rows": 4}, {"dataset": "many", "rows": 8}]}
        del spec["global_batch_size"]
    batches, states = [], []
    with ladle.Loader(server.address, spec) as loader:
        for switch in random_switches(rng):
            loader.switch(**switch)
        for _ in range(10):
            states.append(loader.state_dict())
            batches.append(next(loader))

    undisturbed = read(server, spec, 70)
    for source in (0, 1):
        stream = stream_of(batches, source)
        assert stream == stream_of(undisturbed, source)[: len(stream)]
    for step, state in enumerate(states):
        world_size = int(rng.choice([1, 2, 3, 4]))
        rank = int(rng.integers(world_size))
        own = [{k: rows[rank::world_size] for k, rows in each.items()} for each in batches[step:]]
        again = resumed(server, spec, state, len(own), rank=rank, world_size=world_size)
        assert digest(again) == digest(own)


def test_only_the_switched_fields_override_the_config(server):
    with ladle.Loader(server.address, SPEC) as loader:
        loader.switch(step=2, transforms=sized(10), seed=0, layout="hwc")
        before = loader.state_dict()
        take(loader, 2)
        after, expected = loader.state_dict(), take(loader, 2)
    other = {**SPEC, "transforms": sized(6)}
    assert digest(resumed(server, other, after, 2)) == digest(expected)
    with pytest.raises(ladle.MismatchError, match="size"):
        resumed(server, other, before, 1)
    for name, value in (("layout", "chw"), ("global_batch_size", 24), ("seed", 1)):
        with pytest.raises(ladle.MismatchError, match=name):
            resumed(server, {**SPEC, name: value}, after, 1)


def test_a_source_with_transforms_of_its_own_switches_through_sources(server):
    def spec(side):
        return {**SPEC, "sources": [{**each, "transforms": sized(side)} for each in SOURCES]}

    with ladle.Loader(server.address, spec(8)) as loader:
        with pytest.raises(ladle.ConfigError, match="every source has its own"):
            loader.switch(transforms=sized(10))
        loader.switch(step=1, overrides=spec(10))
        batches, state = take(loader, 3), loader.state_dict(step=2)
    assert digest(batches[1:]) == digest(read(server, spec(10), 2, start_step=1))
    assert digest(resumed(server, spec(8), state, 1)) == digest(batches[2:])


@pytest.mark.parametrize("order", [{}, {"run_length": 4}])
@pytest.mark.parametrize("seed", range(4))
def test_num_passes_counts_records_whatever_the_batch_sizes(server, seed, order):
    rng = np.random.default_rng(seed)
    with ladle.Loader(server.address, pipeline("many", 4, num_passes=3, **order)) as loader:
        for step in rng.integers(12, size=3):
            loader.switch(step=int(step), global_batch_size=int(rng.integers(1, 17)))
        length = loader.num_steps
        rows = [len(batch["index"]) for batch in loader]
    assert len(rows) == length
    assert sum(rows[:-1]) < 3 * RECORDS["many"] <= sum(rows)


def test_num_steps_stays_unless_it_is_switched(server):
    with ladle.Loader(server.address, SPEC, overrides={"num_steps": 4}) as loader:
        loader.switch(step=2, global_batch_size=6)
        assert loader.num_steps == 4
        loader.switch(step=4, num_steps=7)
        assert loader.num_steps == 7
        assert [len(batch["index"]) for batch in loader] == [12] * 2 + [6] * 5


@pytest.mark.parametrize(
    ("spec", "switches"),
    [
        # Mixup takes the number of classes from the data.
        (pipeline("pets", batch_transforms=MIXUP), [{"batch_transforms": []}, {"layout": "chw"}]),
        (pipeline("pets"), [{"batch_transforms": MIXUP}, {"batch_transforms": []}]),
        (pipeline("few"), [{"batch_transforms": MIXUP, "num_classes": 5}, {"repeats": 2}]),
        # A table's columns have fingerprints of their own.
        (pipeline("table"), [{"features": ["age"]}, {"features": []}]),
        (pipeline("few"), [{"views": {"a": {"count": 2}}}, {"unset": ["views"]}]),
    ],
)
def test_what_a_switch_adds_to_the_plan_or_removes_from_it_resumes(server, spec, switches):
    with ladle.Loader(server.address, spec) as loader:
        for step, switch in enumerate(switches, 1):
            loader.switch(step=step, **switch)
        batches = take(loader, 3)
        states = [loader.state_dict(step) for step in range(3)]
    assert digest(batches[1:2]) == digest(read(server, spec | switches[0], 1, start_step=1))
    for step, state in enumerate(states):
        assert digest(resumed(server, spec, state, 3 - step)) == digest(batches[step:])


def second(**fields):
    return {"sources": [SOURCES[0], {**SOURCES[1], **fields}]}


@pytest.mark.parametrize(
    ("switch", "message"),
    [
        ({"seed": 3}, "seed cannot be switched"),
        ({"shuffle": False}, "shuffle cannot be switched"),
        ({"run_length": 4}, "run_length cannot be switched"),
        ({"cycle_length": 2}, "cycle_length cannot be switched"),
        ({"is_training": False}, "is_training cannot be switched"),
        ({"detection": {}}, "not turn it on or off"),
        ({"segmentation": {}}, "not turn it on or off"),
        ({"sources": SOURCES[:1]}, "cannot change their number"),
        (second(dataset="few"), r"sources\[1\]: dataset cannot be switched"),
        (second(part=[0, 0.5]), r"sources\[1\]: part cannot be switched"),
        (second(seed=1), r"sources\[1\]: seed cannot be switched"),
        (second(labels={"per_class": 1}), "the switch's own `labels`"),
        ({**second(), "data_ratio": 1}, "different shares"),
        ({"source": 1, "repeats": 2}, "give the pipeline's `sources`"),
        ({"global_batch_size": 15}, "world_size 2 does not divide"),
        ({"global_batch_size": 1}, "gets no row"),
        ({"global_batchsize": 6}, "did you mean 'global_batch_size'"),
        ({"transforms": [{"resize": {"size": -1}}]}, r"transforms\[0\]"),
        ({"num_steps": 1}, "before this switch"),
    ],
)
def test_a_refused_switch_names_the_field_and_changes_nothing(server, switch, message):
    with ladle.Loader(server.address, SPEC, 0, 2) as loader:
        batches = take(loader, 2)
        with pytest.raises(ladle.ConfigError, match=message):
            loader.switch(**switch)
        batches += take(loader, 1)
    assert digest(batches) == digest(read(server, SPEC, 3, rank=0, world_size=2))
