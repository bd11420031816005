"""A trainer that only takes batches. Runs in a contender's environment, in a fresh process."""

import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from bench.peers.contenders import Contender
from bench.peers.job import Batches, Job, Timing, Window

JOB_FILE = "job.pickle"
TIMING_FILE = "timing.pickle"
BATCH_FILE = "batch.npz"


def process_tree(root: psutil.Process) -> list[psutil.Process]:
    return [root, *root.children(recursive=True)]


def _cpu_seconds() -> float:
    times = (process.cpu_times() for process in process_tree(psutil.Process()))
    return float(sum(t.user + t.system + t.children_user + t.children_system for t in times))


def _busy_core_seconds() -> float:
    all_cores = psutil.cpu_times(percpu=True)
    cores = (all_cores[number] for number in os.sched_getaffinity(0))
    return float(sum(t.user + t.nice + t.system + t.steal for t in cores))


def time_batches(
    batches: Batches, job: Job, has_cache: bool, clock: Callable[[], float] = time.monotonic
) -> Timing:
    """Takes batches without a pause, so that no window opens on a stock of prefetched ones."""
    step = 0

    def take(until_step: float, for_seconds: float) -> Window:
        nonlocal step
        first_step, start = step, clock()
        cpu_start, busy_start = _cpu_seconds(), _busy_core_seconds()
        # Loaders with a worker for each core deliver in bursts of that many batches.
        while step % job.cores or (step < until_step and clock() - start < for_seconds):
            next(batches)
            step += 1
        images = (step - first_step) * job.workload.batch_size
        seconds, cpu_seconds = clock() - start, _cpu_seconds() - cpu_start
        other_cpu_seconds = _busy_core_seconds() - busy_start - cpu_seconds
        return Window(images, seconds, cpu_seconds, other_cpu_seconds)

    next(batches)
    step += 1
    first_batch_time = clock()
    pass_steps = job.shards.steps_per_pass
    # Untimed: uses up whatever was prefetched during start-up.
    take(max(pass_steps // 10, job.cores), job.window_seconds / 2)
    # Without a cache all passes are alike, so there is no need to wait for the first to end.
    first_pass = take(pass_steps, np.inf if has_cache else job.window_seconds)
    if has_cache:
        # Some images are cached only when they come a second time.
        take(2 * pass_steps, np.inf)
    return Timing(first_batch_time, first_pass, later_passes=take(np.inf, job.window_seconds))


def main(task: str, folder: Path) -> None:
    contender: Contender
    contender, job = pickle.loads((folder / JOB_FILE).read_bytes())
    module = importlib.import_module(contender.module)
    if task == "convert":
        module.convert(job, **contender.options)
        os.sync()
        return
    with module.open_batches(job, **contender.options) as batches:
        timing = time_batches(batches, job, contender.has_cache)
        (folder / TIMING_FILE).write_bytes(pickle.dumps(timing))
        np.savez(folder / BATCH_FILE, allow_pickle=False, **next(batches))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
