"""The order that `run_length` selects."""

import numpy as np
import pytest

import ladle
from devtools import tfrecord
from support import column, digest, jpeg, pipeline, read, record, take, write_config

RECORDS, CLASSES = 2003, 100
IMAGE = jpeg(0, 8, 8)
BAD = 700


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Records sorted by class. `damaged` has one that is no image."""
    folder = tmp_path_factory.mktemp("runs")
    records = [record(IMAGE, i * CLASSES // RECORDS) for i in range(RECORDS)]
    for start in range(0, RECORDS, 300):
        tfrecord.write_shard(folder / f"sorted-{start:04}", records[start : start + 300])
    tfrecord.write_shard(folder / "few", records[:37])
    tfrecord.write_shard(folder / "damaged", [*records[:BAD], record(b"junk", 0), *records[:99]])
    paths = {"sorted": "sorted-*", "few": "few", "damaged": "damaged"}
    config = write_config(folder, {name: {"input_path": path} for name, path in paths.items()})
    with ladle.serve(config) as running:
        yield running


def indexes(server, spec, steps, **options):
    return np.array([batch["index"] for batch in read(server, spec, steps, **options)])


def assert_passes(stream, records):
    for start in range(0, len(stream) - len(records) + 1, len(records)):
        assert sorted(stream[start : start + len(records)]) == records


def test_each_row_reads_a_run_and_each_record_comes_once_a_pass(server):
    steps = indexes(server, pipeline("sorted", 16, run_length=8), 260)
    assert_passes(steps.ravel().tolist(), list(range(RECORDS)))
    stretches = steps[:120].reshape(-1, 8, 16)
    assert (np.diff(stretches, axis=1) % RECORDS == 1).all()
    # The second pass begins within a stretch, and its whole stretches begin at the same steps.
    assert (np.diff(steps[128:248].reshape(-1, 8, 16), axis=1) % RECORDS == 1).all()
    assert len(set(steps[:120:8].ravel()) & set(steps[128:248:8].ravel())) < 120


def test_the_global_batch_depends_on_neither_the_world_size_nor_the_start(server):
    spec = pipeline("sorted", 12, run_length=8)
    whole = indexes(server, spec, 20)
    for rank in range(3):
        part = indexes(server, spec, 15, rank=rank, world_size=3, start_step=5)
        assert (part == whole[5:, rank::3]).all()


def test_a_source_has_its_own_order_and_runs_go_through_its_selection(server):
    sources = [
        {"dataset": "few", "rows": 4, "run_length": 1},
        {"dataset": "sorted", "rows": 6, "where": {"image/class/label": {"min": 80}}},
    ]
    spec = {"sources": sources, "dtype": "uint8"}
    steps = indexes(server, spec | {"run_length": 4}, 140)
    assert (steps[:, :4] == indexes(server, spec, 140)[:, :4]).all()
    kept = [i for i in range(RECORDS) if i * CLASSES // RECORDS >= 80]
    assert_passes(steps[:, 4:].ravel().tolist(), kept)
    assert (np.diff(steps[:64, 4:].reshape(-1, 4, 6), axis=1) % len(kept) == 1).all()


def test_a_switch_of_rows_starts_a_pass_and_resumes(server):
    sources = [{"dataset": "few"}, {"dataset": "sorted", "run_length": 8}]
    spec = pipeline("", 32, sources=sources)
    with ladle.Loader(server.address, spec) as loader:
        before = take(loader, 5)
        loader.switch(data_ratio=3)
        after = take(loader, 7)
        state = loader.state_dict()
        rest = take(loader, 80)
    batches = after + rest
    pool = column(batches, "index")[column(batches, "source") == 1]
    assert sorted(pool[:RECORDS]) == list(range(RECORDS))
    # Steps 8 to 15 are a stretch.
    assert (np.diff(pool.reshape(-1, 24)[3:11], axis=0) % RECORDS == 1).all()
    everything = before + batches
    assert_passes(
        column(everything, "index")[column(everything, "source") == 0].tolist(), [*range(37)]
    )
    with ladle.Loader(server.address, spec) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 80)) == digest(rest)
    with pytest.raises(ladle.MismatchError, match="run_length was 0 and is now 4"):
        ladle.Loader(server.address, spec | {"run_length": 4}).load_state_dict(state)


def test_a_substitute_leaves_the_rest_of_its_run(server):
    stream = indexes(server, pipeline("damaged", 16, run_length=8, on_error="skip"), 50).ravel()
    assert set(stream) == set(range(800)) - {BAD}


def test_an_evaluation_keeps_the_stored_order_unless_it_asks_for_runs(server):
    spec = pipeline("", 8, sources=[{"dataset": "few"}, {"dataset": "sorted"}], run_length=4)
    stored = column(read(server, spec | {"is_training": False}), "index").tolist()
    assert stored == [*range(37), *range(RECORDS)]
    runs = column(read(server, spec | {"is_training": False, "shuffle": True}), "index")
    assert sorted(runs[37:]) == list(range(RECORDS))
    assert (np.diff(runs[64:2016].reshape(-1, 4, 8), axis=1) % RECORDS == 1).all()


def test_a_batch_is_as_mixed_as_under_the_uniform_shuffle(server):
    def classes(**order):
        batches = read(server, pipeline("sorted", 32, **order), 200)
        return np.mean([len(set(batch["label"])) for batch in batches])

    assert classes(run_length=8) > 0.97 * classes()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"run_length": 65}, "run_length"),
        ({"run_length": 8, "shuffle": False}, "needs shuffle: true"),
        ({"run_length": 8, "cycle_length": 2}, "give one of them"),
    ],
)
def test_mistakes_are_refused(server, fields, message):
    with pytest.raises(ladle.ConfigError, match=message):
        ladle.Loader(server.address, pipeline("few", **fields))
