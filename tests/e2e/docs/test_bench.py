"""The benchmark's own logic. No peer is installed and nothing is really timed."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

from bench.peers import shards
from bench.peers.checks import checked_views
from bench.peers.contenders import CONTENDERS
from bench.peers.contenders.records import Records
from bench.peers.job import Batches, Job
from bench.peers.run import RunError
from bench.peers.trainer import time_batches
from bench.peers.workloads import WORKLOADS
from devtools import images

WORKLOAD = dataclasses.replace(WORKLOADS["light"], batch_size=8)
IMAGES = [images.encode(images.photo(seed, 8 + seed, 16)) for seed in range(5)]
STEPS = 40
LADLE = CONTENDERS["ladle"]


@pytest.fixture
def job(tmp_path: Path) -> Job:
    folder = tmp_path / "shards"
    folder.mkdir()
    return Job(WORKLOAD, shards.write_shards(folder, IMAGES, WORKLOAD, STEPS), 2, window_seconds=10)


def test_index_points_at_the_images_in_the_shards(job: Job) -> None:
    records = Records(job)
    stored = shards.read_images(job.shards.paths[0].parent, limit=7)
    assert stored == IMAGES + IMAGES[:2]
    assert [records[number].encoded for number in range(STEPS * 8)] == IMAGES * 64
    assert records.image_size(7) == [10, 16]


def test_peers_get_the_exact_mix_and_each_record_once_a_pass(job: Job) -> None:
    records = Records(job)
    steps = list(itertools.islice(records.steps(), STEPS))
    assert sorted(itertools.chain(*steps)) == list(range(STEPS * 8))
    for numbers in steps:
        assert [records[number].label for number in numbers] == [0] * 2 + [1] * 6


@pytest.mark.parametrize(("has_cache", "timed_steps"), [(True, 36), (False, 10)])
def test_prefetched_batches_are_not_timed(job: Job, has_cache: bool, timed_steps: int) -> None:
    now = 0.0

    def batches() -> Batches:
        nonlocal now
        now += 100
        yield from [{}] * 4
        while True:
            now += 1
            yield {}

    timing = time_batches(batches(), job, has_cache, clock=lambda: now)
    assert timing.first_batch_time == 100
    assert (timing.first_pass.images, timing.first_pass.seconds) == (8 * timed_steps, timed_steps)
    assert (timing.later_passes.images, timing.later_passes.seconds) == (80, 10)


def test_wrong_batches_are_refused() -> None:
    image = np.random.default_rng(0).integers(0, 256, (8, 224, 224, 3), np.uint8)
    batch = {"image": image, "label": np.array([0] * 2 + [1] * 6)}
    assert np.array_equal(checked_views(batch, WORKLOAD, LADLE)["image"], image)
    for change, complaint in (
        ({"label": np.zeros(8)}, "rows of the first source"),
        ({"image": image[:, :112]}, "not uint8"),
        ({"image": image.astype(np.float32)}, "not uint8"),
        ({"image": np.zeros_like(image)}, "does not look like photos"),
    ):
        with pytest.raises(RunError, match=complaint):
            checked_views(batch | change, WORKLOAD, LADLE)
