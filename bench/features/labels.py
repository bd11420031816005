"""Times publishing top-5 labels for a large pool, and selecting from them."""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import ladle
from bench.fleet.load import peak_resident_bytes
from devtools import images, tfrecord

CLASSES = 1000
SHARD_RECORDS = 10_000
RULES: dict[str, dict[str, object]] = {
    "every scored record": {},
    "threshold": {"min_confidence": 0.3},
    "threshold, best 5,000 a class, balanced": {
        "min_confidence": 0.3,
        "per_class": 5000,
        "balance": True,
    },
    "balanced to the largest class": {"balance": True},
}


def write_pool(folder: Path, records: int) -> dict[str, Any]:
    record = tfrecord.example({"image": images.encode(Image.new("RGB", (8, 8)), "PNG")})
    tfrecord.write_shard(folder / "shard", [record] * SHARD_RECORDS)
    for shard in range(records // SHARD_RECORDS):
        os.link(folder / "shard", folder / f"pool-{shard:05}")
    return {
        "datasets": {"pool": {"input_path": folder / "pool-*", "labels_dir": folder / "labels"}}
    }


def peak_megabytes(server: ladle.LocalServer) -> float:
    return peak_resident_bytes(server.process.pid) / 1e6


def time_publishing(server: ladle.LocalServer, version: str, order: np.ndarray, rows: int) -> None:
    rng = np.random.default_rng(0)
    # Some classes are ten times as common as others, as a teacher's are.
    top = (rng.random(len(order)) ** 1.5 * CLASSES).astype(np.int16)
    classes = (top[:, None] + np.arange(5, dtype=np.int16)) % CLASSES
    confidence = rng.uniform(0.15, 1, (len(order), 1)).astype(np.float32)
    probabilities = np.hstack(
        [confidence, (1 - confidence) * np.array([0.16, 0.1, 0.05, 0.02], np.float32)]
    )
    start = time.monotonic()
    with ladle.Client(server.address).write_labels("pool", version, num_classes=CLASSES) as writer:
        for first in range(0, len(order), rows):
            part = slice(first, first + rows)
            writer.add(order[part], probabilities[part], classes[part])
        added = time.monotonic()
    end = time.monotonic()
    print(
        f"{version}: published in {end - start:.1f} s, of which closing took {end - added:.1f} s; "
        f"{writer.close()['bytes'] / len(order):.2f} bytes a record; "
        f"server's peak {peak_megabytes(server):.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000, help="a multiple of 10,000")
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory() as name:
        config, cache = write_pool(Path(name), records), Path(name, "cache")
        in_order, shuffled = np.arange(records), np.random.default_rng(0).permutation(records)
        for version, order, rows in (
            ("adds-of-256", in_order, 256),
            ("adds-of-4096-shuffled", shuffled, 4096),
            ("adds-of-4096", in_order, 4096),
        ):
            with ladle.serve(config, cache_dir=cache) as server:
                time_publishing(server, version, order, rows)
        for title, rules in RULES.items():
            with ladle.serve(config, cache_dir=cache) as server:
                before, start = peak_megabytes(server), time.monotonic()
                source = {"dataset": "pool", "labels": {"version": version, **rules}}
                with ladle.Loader(
                    server.address, {"global_batch_size": 256, "sources": [source]}
                ) as loader:
                    next(loader)
                print(
                    f"{title}: first batch in {time.monotonic() - start:.2f} s; server's peak "
                    f"{peak_megabytes(server):.0f} MB, from {before:.0f} MB with the index alone"
                )


if __name__ == "__main__":
    main()
