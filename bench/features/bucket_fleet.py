"""Measures what 3 replicas and 8 ranks download, and what a bucket's faults cost other streams.

    ./dev run python -m bench.features.bucket_fleet --data IMAGENET_SHARDS

The bucket is a stand-in in this process. Each replica's cache holds a twenty-fifth of the data.
"""

import argparse
import contextlib
import json
import logging
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import ladle
from bench.peers import report, shards
from bench.peers.contenders.ladle_service import photo_transforms
from bench.peers.workloads import WORKLOADS
from devtools import buckets
from devtools.certificates import Authority

REPLICAS, RANKS, ROWS, CLASSES = 3, 8, 256, 1000
WORKLOAD = WORKLOADS["full"]
TRAIN: dict[str, Any] = {
    "sources": [{"dataset": "pool"}],
    "global_batch_size": ROWS,
    "is_training": True,
    "transforms": list(photo_transforms(WORKLOAD)),
}
ONE_PASS = TRAIN | {"num_passes": 1, "run_length": 8}


def _taught(**rules: Any) -> dict[str, Any]:
    sources = [{"dataset": "pool", "labels": {"version": "teacher", **rules}}]
    return ONE_PASS | {"sources": sources, "num_classes": CLASSES}


PASSES = {
    "Scoring": TRAIN
    | {"is_training": False, "transforms": list(photo_transforms(WORKLOADS["eval"]))},
    "Training, `run_length: 8`": ONE_PASS,
    "The same with soft targets, top 5": _taught() | {"soft_targets": {}},
    "The same on a fifth of the records": _taught(min_confidence=0.8),
}
# The status with which the bucket answers every request; 0 for no answer.
FAULTS = {"Is not read": None, "Is silent": 0, "Fails with 503": 503, "Refuses with 403": 403}


def _publish(address: str, records: int) -> None:
    """A fifth of the confidences, at random, are above 0.8."""
    rng = np.random.default_rng(0)
    top = np.where(rng.random((records, 1)) < 0.2, 0.9, 0.5)
    classes = (rng.integers(CLASSES, size=(records, 1)) + np.arange(5)) % CLASSES
    with ladle.Client(address).write_labels("pool", "teacher", num_classes=CLASSES) as writer:
        writer.add(np.arange(records), np.hstack([top, *[(1 - top) / 4] * 4]), classes)


def _read_pass(addresses: list[str], spec: dict[str, Any]) -> int:
    """The images served. The ranks keep step."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(RANKS) as pool:
        ranks = [stack.enter_context(ladle.Loader(addresses, spec, r, RANKS)) for r in range(RANKS)]
        steps = range(ranks[0].num_steps or 0)
        return sum(int(batch["valid"].sum()) for _ in steps for batch in pool.map(next, ranks))


def _downloads(bucket: buckets.StandIn, config: Path, records: int, size: int) -> str:
    rows: list[list[str]] = []
    for name, spec in PASSES.items():
        with contextlib.ExitStack() as stack:
            addresses = [stack.enter_context(_serve(config, size)).address for _ in range(REPLICAS)]
            if not rows:
                _publish(addresses[0], records)
            bucket.reset_counts()
            served = _read_pass(addresses, spec)
            share = sum(bucket.download_sizes) / (served * size / records)
            rows.append([name, f"{share:.2f}x", f"{served / bucket.requests.total():.1f}"])
    return report.markdown_table(
        ["Pass", "Downloaded, of what is served", "Images a request"], rows
    )


@contextlib.contextmanager
def _serve(config: Path, size: int) -> Iterator[ladle.LocalServer]:
    indexes = config.with_name("indexes")
    with (
        tempfile.TemporaryDirectory() as cache,
        ladle.serve(config, cache_dir=cache, cache_bytes=size // 25, index_dir=indexes) as server,
    ):
        yield server


@contextlib.contextmanager
def _ranks_held_up(bucket: buckets.StandIn, address: str, status: int) -> Iterator[None]:
    began, is_over = threading.Event(), threading.Event()

    def screen(_: buckets.Request) -> buckets.Reply | None:
        began.set()
        if status == 0:
            is_over.wait()
        return None if is_over.is_set() else buckets.Reply(status)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(RANKS) as pool:
        ranks = [
            stack.enter_context(ladle.Loader(address, ONE_PASS, r, RANKS, timeout=3600))
            for r in range(RANKS)
        ]
        bucket.screen = screen
        firsts = pool.map(next, ranks)
        try:
            began.wait()
            yield
        finally:
            is_over.set()
        # Each rank must have outlasted the fault.
        list(firsts)


def _time_local(server: ladle.LocalServer, seconds: float) -> tuple[float, float]:
    """Images a second, and the server's µs of CPU for each."""
    process = psutil.Process(server.process.pid)
    spec = TRAIN | {"sources": [{"dataset": "local"}], "global_batch_size": WORKLOAD.batch_size}
    with ladle.Loader(server.address, spec) as loader:
        next(loader)
        images, start, cpu = 0, time.monotonic(), sum(process.cpu_times()[:2])
        while (elapsed := time.monotonic() - start) < seconds:
            images += len(next(loader)["index"])
        return images / elapsed, 1e6 * (sum(process.cpu_times()[:2]) - cpu) / images


def _isolation(bucket: buckets.StandIn, config: Path, size: int, seconds: float, runs: int) -> str:
    timings: dict[str, list[tuple[float, float]]] = {name: [] for name in FAULTS}
    for name, status in [*FAULTS.items()] * runs:
        with _serve(config, size) as server, contextlib.ExitStack() as stack:
            if status is not None:
                stack.enter_context(_ranks_held_up(bucket, server.address, status))
            timings[name].append(_time_local(server, seconds))
    rows = [
        [name, *(f"{statistics.median(column):,.0f}" for column in zip(*each, strict=True))]
        for name, each in timings.items()
    ]
    header = [f"The bucket of {RANKS} other streams", "Local images/s", "CPU, µs an image"]
    return report.markdown_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="a folder of TFRecords; default generated photos")
    add("--parts", nargs="+", choices=["downloads", "faults"], default=["downloads", "faults"])
    add("--records", type=int, default=8192)
    add("--https", action="store_true")
    add("--delay-ms", type=float, default=20, help="added to each request")
    add("--runs", type=int, default=3, help="for each fault")
    add("--seconds", type=float, default=10, help="of each run; a request is tried for 10")
    arguments = parser.parse_args()
    # Each rank would report each fault.
    logging.getLogger("ladle").setLevel(logging.ERROR)
    steps = arguments.records // WORKLOAD.batch_size
    if arguments.data:
        photos = shards.read_images(arguments.data, arguments.records)
    else:
        photos = shards.generate_images(shards.PHOTOS["jpeg"])
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "data").mkdir()
        size = shards.write_shards(root / "data", photos, WORKLOAD, steps).size
        datasets = {
            "pool": {"input_path": "s3://data/*.tfrecord", "labels_dir": "s3://data/labels"},
            "local": {"input_path": "data/*.tfrecord"},
        }
        config = root / "config.json"
        config.write_text(json.dumps({"datasets": datasets}))
        authority = Authority(root)
        with (
            buckets.StandIn(root, arguments.delay_ms / 1000, authority.issue("bucket")) as bucket,
            buckets.pointed_at(bucket.server_port, authority.cert if arguments.https else None),
        ):
            if "downloads" in arguments.parts:
                print(_downloads(bucket, config, steps * WORKLOAD.batch_size, size), flush=True)
            if "faults" in arguments.parts:
                print(_isolation(bucket, config, size, arguments.seconds, arguments.runs))


if __name__ == "__main__":
    main()
