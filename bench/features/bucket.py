"""Times `full` from a bucket that is slow to answer, beside a local disk and beside other loaders.

    ./dev run python -m bench.features.bucket --data IMAGENET_SHARDS

The bucket is a stand-in in this process. It shares the cores, so loaders are compared by their own
CPU time, which leaves the bucket's out, as well as by the clock.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.peers import report, shards
from bench.peers.checks import checked_views
from bench.peers.contenders import Contender
from bench.peers.job import Job, Window
from bench.peers.run import convert, run_once
from bench.peers.workloads import WORKLOADS
from devtools import buckets
from devtools.certificates import Authority

WORKLOAD = WORKLOADS["full"]


def _ladle(name: str, **options: Any) -> Contender:
    return Contender(name, "ladle_bucket", None, options)


def _peer(name: str, library: str) -> Contender:
    options = {"library": library}
    return Contender(name, "streaming_loaders", "streaming", options, mixes_exactly=False)


CONTENDERS = {
    "local": _ladle("Ladle, from a local disk", in_bucket=False),
    "runs": _ladle("Ladle, `run_length: 8`", in_bucket=True, run_length=8),
    "default": _ladle("Ladle, default order", in_bucket=True),
    "litdata": _peer("LitData", "litdata"),
    "webdataset": _peer("WebDataset", "webdataset"),
    "mosaic": _peer("Mosaic Streaming", "streaming"),
}


def _cells(windows: list[Window]) -> list[str]:
    speed = report.Speed.of(windows)
    bucket = statistics.median(1e6 * each.other_cpu_seconds / each.images for each in windows)
    cpu = 1000 * speed.cpu_seconds_per_1000
    return [f"{speed.images_per_second:,.0f}", f"{cpu:,.0f}", f"{bucket:,.0f}"]


def _time_all(contenders: list[Contender], job: Job, runs: int) -> str:
    """Only each run's first window counts, which lies in its first pass."""
    windows: dict[str, list[Window]] = {contender.name: [] for contender in contenders}
    for contender in contenders * runs:
        run, batch = run_once(contender, job)
        checked_views(batch, WORKLOAD, contender)
        windows[contender.name].append(run.first_pass)
    header = ["Loader", "Images/s", "Its CPU, µs an image", "The bucket's CPU, µs an image"]
    return report.markdown_table(header, [[name, *_cells(each)] for name, each in windows.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="a folder of TFRecords; default generated photos")
    add("--loaders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--protocols", nargs="+", choices=["http", "https"], default=["http", "https"])
    add("--steps", type=int, default=256, help="batches in a pass")
    add("--delay-ms", type=float, default=20, help="added to each request")
    add("--runs", type=int, default=3)
    add("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    if arguments.data:
        photos = shards.read_images(arguments.data, arguments.steps * WORKLOAD.batch_size)
    else:
        photos = shards.generate_images(shards.PHOTOS["jpeg"])
    contenders = [CONTENDERS[name] for name in arguments.loaders]
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "data").mkdir()
        written = shards.write_shards(root / "data", photos, WORKLOAD, arguments.steps)
        job = Job(WORKLOAD, written, len(os.sched_getaffinity(0)), arguments.seconds)
        authority = Authority(root)
        with buckets.StandIn(root, arguments.delay_ms / 1000, authority.issue("bucket")) as bucket:
            with buckets.pointed_at(bucket.server_port):
                for contender in contenders:
                    convert(contender, job)
            for protocol in arguments.protocols:
                trusted = authority.cert if protocol == "https" else None
                with buckets.pointed_at(bucket.server_port, trusted):
                    table = _time_all(contenders, job, arguments.runs)
                print(f"{written.size / 1e9:.1f} GB over {protocol}:\n\n{table}", flush=True)


if __name__ == "__main__":
    main()
