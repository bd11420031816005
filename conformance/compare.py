"""Runs Ladle's transforms and the originals on the same pictures, and prints how they differ."""

import argparse
import io
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.environments import OFFLINE_ON_CPU, ROOT, python_of
from bench.peers.shards import read_images
from conformance.findings import Finding, tables
from conformance.server import Server
from conformance.suites import SUITES
from devtools import images, objects, tfrecord

_MOST_REAL_SCENES = 100


def _pictures(data: Path | None, photos: int) -> dict[str, np.ndarray]:
    pictures = {
        "wide": np.asarray(images.photo(0, 37, 53, shape=2)),
        # Low contrast gives AutoContrast and Equalize something to do.
        "tall": np.asarray(images.photo(1, 131, 67)) // 3 + 70,
        "noise": np.random.default_rng(2).integers(0, 256, (97, 75, 3), np.uint8),
    }
    for number, encoded in enumerate(read_images(data, photos) if data else ()):
        pictures[f"photo{number}"] = np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB"))
    return pictures


def _scene(seed: int) -> bytes:
    """A record with masks of many grey levels. Each optional feature is in some and not others."""
    count, height, width = seed % 5, 90 + 7 * seed, 170 - 4 * seed
    photo, boxes, masks = objects.scene(seed, height, width, count)
    rng = np.random.default_rng(seed)
    more: dict[str, tfrecord.Feature] = {
        "image/source_id": str(seed).encode() if seed % 4 else b"",
        "image/height": height,
        "image/width": width,
        objects.OBJECT + "class/text": [b"cat", b"yak", b"hot dog", b"cat"][:count],
    }
    if seed % 2:
        more[objects.OBJECT + "is_crowd"] = rng.integers(0, 2, count).tolist()
    if seed % 3:
        more[objects.OBJECT + "area"] = [float(mask.sum()) / 255 for mask in masks]
    shaded = [mask & rng.integers(64, 256, mask.shape, np.uint8) for mask in masks]
    classes = rng.integers(1, 90, count).tolist()
    return objects.record(images.encode(photo, "PNG"), boxes, classes, shaded, more)


def _run(suite: str, server: Server) -> tuple[dict[str, str], list[Finding]]:
    """The suite's versions and findings."""
    ours, theirs = multiprocessing.Pipe()
    python, descriptor = python_of(SUITES[suite]), theirs.fileno()
    command = [str(python), "-m", "conformance.run_suite", suite, str(descriptor)]
    variables = {**os.environ, **OFFLINE_ON_CPU, "OMP_NUM_THREADS": "1"}
    child = subprocess.Popen(
        command, pass_fds=[descriptor], env=variables, cwd=ROOT, stdout=sys.stderr
    )
    with child, ours:
        theirs.close()
        while True:
            try:
                method, first, second = ours.recv()
            except EOFError:
                raise SystemExit(f"compare: {suite} stopped early") from None
            if method is None:
                return first, second
            ours.send(getattr(server, method)(*first, **second))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of TFRecords with real photos")
    parser.add_argument("--photos", type=int, default=4, help="how many of them (default 4)")
    parser.add_argument("--detection-data", type=Path, help="a shard of real detection records")
    parser.add_argument("--coco", type=Path, help="a COCO file of a few real images, with masks")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    arguments = parser.parse_args()

    versions: dict[str, str] = {}
    findings: list[Finding] = []
    scenes = {"generated": [_scene(seed) for seed in range(20)]}
    if arguments.detection_data:
        shard = tfrecord.read_shard(arguments.detection_data)
        scenes["real"] = list(itertools.islice(shard, _MOST_REAL_SCENES))
    with tempfile.TemporaryDirectory() as folder:
        pictures = _pictures(arguments.data, arguments.photos)
        server = Server(Path(folder), pictures, scenes, arguments.coco and arguments.coco.resolve())
        try:
            for suite in arguments.suites:
                print(f"compare: {suite}", file=sys.stderr)
                used, found = _run(suite, server)
                versions |= used
                findings += found
        finally:
            server.stop()
    print(", ".join(f"{name} {version}" for name, version in versions.items()), end="\n\n")
    print(tables(findings))
    if failed := sum(not finding.passed for finding in findings):
        raise SystemExit(f"compare: {failed} of {len(findings)} checks failed")


if __name__ == "__main__":
    main()
