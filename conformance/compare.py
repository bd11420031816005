"""Runs Ladle's transforms and the originals on the same pictures, and prints how they differ."""

import argparse
import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.environments import OFFLINE_ON_CPU, ROOT, python_of
from bench.shards import read_images
from conformance.findings import Finding, tables
from conformance.server import Server
from conformance.suites import SUITES
from devtools import images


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
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    arguments = parser.parse_args()

    versions: dict[str, str] = {}
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), _pictures(arguments.data, arguments.photos))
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
