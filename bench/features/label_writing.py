"""Counts the time, requests and files that it takes many ranks to write top-5 labels to a bucket.

    ./dev run python -m bench.features.label_writing --records 10000000 100000000

One process takes the ranks' turns, each adding its rows of a step as the manual's loop does.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import ladle
from bench.features.labels import CLASSES, peak_megabytes, write_pool
from devtools import buckets

PROBABILITIES = np.array([0.6, 0.2, 0.1, 0.05, 0.02], np.float32)


def _write(address: str, version: str, order: np.ndarray, ranks: int, rows: int) -> None:
    client = ladle.Client(address)
    writers = [
        client.write_labels("pool", version, rank, ranks, num_classes=CLASSES)
        for rank in range(ranks)
    ]
    probabilities = np.tile(PROBABILITIES, (rows, 1))
    for first in range(0, len(order), ranks * rows):
        for rank, writer in enumerate(writers):
            index = order[first + rank : first + ranks * rows : ranks]
            classes = (index[:, None] + np.arange(len(PROBABILITIES))) % CLASSES
            writer.add(index, probabilities[: len(index)], classes)
    if [writer.close() for writer in writers][-1]["num_scored"] != len(order):
        raise SystemExit("the version lacks rows")


def _measure(records: int, arguments: argparse.Namespace) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        buckets.StandIn(root := Path(name), arguments.delay_ms / 1000) as bucket,
        buckets.pointed_at(bucket.server_port),
    ):
        (root / "labels").mkdir()
        config = write_pool(root, records)
        config["datasets"]["pool"]["labels_dir"] = "s3://labels/pool"
        pieces = set()

        def count_pieces(request: Any) -> None:
            if request.kind == "write" and "/rows-" in request.key:
                pieces.add(request.key)

        bucket.screen = count_pieces
        for version in ("in-order", "shuffled"):
            order = np.arange(records, dtype=np.uint32)
            if version == "shuffled":
                np.random.default_rng(0).shuffle(order)
            with ladle.serve(config, cache_dir=root / "cache") as server:
                bucket.reset_counts()
                pieces.clear()
                start = time.monotonic()
                _write(server.address, version, order, arguments.ranks, arguments.rows)
                print(
                    f"| {records:,} | {version} | {time.monotonic() - start:.0f} "
                    f"| {bucket.requests.total():,} | {len(pieces):,} "
                    f"| {peak_megabytes(server):,.0f} |",
                    flush=True,
                )
                ladle.Client(server.address).delete_labels("pool", version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", nargs="+", type=int, default=[10**6, 10**7])
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--rows", type=int, default=1024, help="in each add")
    parser.add_argument("--delay-ms", type=float, default=20, help="added to each request")
    arguments = parser.parse_args()
    print("| Records | Order | Seconds | Requests | Files of rows | Server's peak, MB |")
    print("|---:|---|---:|---:|---:|---:|")
    for records in arguments.records:
        _measure(records, arguments)


if __name__ == "__main__":
    main()
