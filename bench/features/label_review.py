"""Times reading back, exporting and comparing two versions of top-5 labels for a large pool."""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ladle
from bench.features.labels import CLASSES, peak_megabytes, write_pool

COMMANDS = [
    "show first",
    "diff first second",
    "show first second --html page.html",
    "export first all.csv",
    "export first all.parquet",
    "export first top.parquet --probabilities",
    "diff first second --export changed.csv",
]


def publish(client: ladle.Client, version: str, top: np.ndarray, seed: int) -> None:
    confidence = np.random.default_rng(seed).uniform(0.15, 1, (len(top), 1)).astype(np.float32)
    rest = (1 - confidence) * np.array([0.16, 0.1, 0.05, 0.02], np.float32)
    classes = (top[:, None] + np.arange(5, dtype=np.int16)) % CLASSES
    with client.write_labels("pool", version, num_classes=CLASSES) as writer:
        writer.add(np.arange(len(top)), np.hstack([confidence, rest]), classes)


@contextlib.contextmanager
def timed(title: str, records: int) -> Iterator[list[str]]:
    """The block may add remarks to the list."""
    start, remarks = time.monotonic(), list[str]()
    yield remarks
    seconds = time.monotonic() - start
    rate = f"{records / seconds / 1e6:.1f} million records a second"
    print(f"{title}: {', '.join([f'{seconds:.2f} s', rate, *remarks])}")


def time_reading(server: ladle.LocalServer, records: int) -> None:
    client = ladle.Client(server.address)
    with timed("the first piece, which loads the version and the keys", records):
        next(client.iter_labels("pool", "first"))
    for options in ({}, {"keys": False}, {"keys": False, "probabilities": True}):
        with timed(f"read_labels {options}", records) as remarks:
            assert len(client.read_labels("pool", "first", **options)["index"]) == records
            remarks.append(f"server's peak {peak_megabytes(server):.0f} MB")
    with timed("iter_labels", records):
        assert sum(len(piece["key"]) for piece in client.iter_labels("pool", "first")) == records


def time_command(text: str, folder: Path, records: int) -> None:
    name, *arguments = text.split()
    command = ["ladle", "labels", name, "config.json", "pool", *arguments, "--cache-dir", "cache"]
    with timed(text, records) as remarks:
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for path in (folder / word for word in arguments if "." in word):
            remarks.append(f"{path.stat().st_size / 1e6:.1f} MB")
            path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000, help="a multiple of 10,000")
    records = parser.parse_args().records
    rng = np.random.default_rng(0)
    first, other = (rng.random((2, records)) ** 1.5 * CLASSES).astype(np.int16)
    second = np.where(rng.random(records) < 0.1, other, first)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = folder / "config.json"
        config.write_text(json.dumps(write_pool(folder, records), default=os.fspath))
        with ladle.serve(config, cache_dir=folder / "cache") as server:
            for seed, (version, top) in enumerate({"first": first, "second": second}.items()):
                publish(ladle.Client(server.address), version, top, seed)
        with ladle.serve(config, cache_dir=folder / "cache") as server:
            time_reading(server, records)
        for text in COMMANDS:
            time_command(text, folder, records)


if __name__ == "__main__":
    main()
