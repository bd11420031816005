"""Measures what the index of a huge dataset costs a replica: its memory, and its first batch.

    python -m bench.features.index --records 100e6
    python -m bench.features.index --records 300e6 --packed
    python -m bench.features.index --records 300e6 --shards 30000 --packed --bucket

The shards are hard links to a few files of tiny images. `ladle index` fills a shared folder, and a
replica with an empty cache then shuffles all the records, until it has met nearly every shard.
That takes 32 bytes of disk a record. With --packed it takes 16, because the shards' entries come
from an index as `ladle pack` writes it, in which all the links share one list.

With --bucket the shards and the shared folder lie in a stand-in that adds 20 ms to each request.
"""

import argparse
import contextlib
import json
import os
import shutil
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import ladle
from devtools import buckets, images

ROWS = 256
DELAY_SECONDS = 0.02
MAX_LINKS = 30_000  # Below the limit of ext4 and its like.


def write_dataset(folder: Path, shards: int, records_each: int, packed: bool) -> None:
    image = images.encode(images.photo(0, 4, 4), "PNG")
    records = ({"image": image, "label": i % 10} for i in range(records_each))
    ladle.pack(records, folder / "seed", shards=1)
    (folder / "data").mkdir()
    for i in range(shards):
        path = folder / "data" / f"train-{i:06}-of-{shards:06}"
        if i % MAX_LINKS == 0:
            original = shutil.copy(folder / "seed/train-00000-of-00001", path)
        else:
            os.link(original, path)
    if packed:
        index = (folder / "seed/.train.index").read_bytes()
        row = struct.pack("<Q", 16 + 24 * shards) + index[24:40]
        start = index[:8] + struct.pack("<Q", shards)
        (folder / "data/.train.index").write_bytes(start + row * shards + index[40:])


def write_config(folder: Path, data: str) -> Path:
    pipeline = {"global_batch_size": ROWS, "is_training": True, "sources": [{"dataset": "pool"}]}
    pipeline["transforms"] = [{"random_crop": {"size": 4}}]
    config = {"datasets": {"pool": {"input_path": data}}, "pipelines": {"train": pipeline}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def own_mebibytes(pid: int) -> float:
    """Anonymous memory, which unlike mapped files the kernel cannot take back."""
    fields = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) / 1024


def measure(
    folder: Path, shards: int, records_each: int, bucket: buckets.StandIn | None, is_brief: bool
) -> None:
    root = f"s3://{folder.name}" if bucket else str(folder)
    config, shared = write_config(folder, f"{root}/data"), f"{root}/indexes"
    start = time.monotonic()
    command = ["ladle", "index", str(config), "--records-only", "--index-dir", shared]
    subprocess.run([*command, "--cache-dir", f"{folder}/first"], check=True, capture_output=True)
    print(f"{shards * records_each:,} records in {shards:,} shards")
    print(f"  ladle index: {time.monotonic() - start:.1f} s", flush=True)
    shutil.rmtree(folder / "first")

    if bucket:
        bucket.delay_seconds = DELAY_SECONDS
        bucket.reset_counts()
    start, cpu_start = time.monotonic(), time.process_time()
    with ladle.serve(config, cache_dir=folder / "cache", index_dir=shared) as server:
        process = psutil.Process(server.process.pid)
        with ladle.Loader(server.address, "train") as loader:
            batches = iter(loader)
            next(batches)
            print(f"  first batch: {time.monotonic() - start:.2f} s after the start,", end=" ")
            print(f"with {own_mebibytes(process.pid):.0f} MiB", flush=True)
            if bucket:
                server_cpu, own_cpu = sum(process.cpu_times()[:2]), time.process_time() - cpu_start
                print(f"  CPU: {server_cpu:.1f} s, and {own_cpu:.1f} s of the bucket and client")
                print(f"  requests until then: {dict(bucket.requests)}", flush=True)
                bucket.delay_seconds = 0
            if is_brief:
                return
            seen = np.zeros(shards, bool)
            for phase, rows in ("loading shards", 5 * shards), ("after that", 50_000):
                steps, before = rows // ROWS + 1, sum(process.cpu_times()[:2])
                for _ in range(steps):
                    seen[next(batches)["index"] // records_each] = True
                micros = (sum(process.cpu_times()[:2]) - before) / (steps * ROWS) * 1e6
                print(f"  {phase}: {micros:.0f} µs of CPU an image", flush=True)
        print(f"  with {seen.mean():.0%} of the shards: {own_mebibytes(process.pid):.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=float, default=100e6)
    parser.add_argument("--shards", type=int, default=100_000)
    parser.add_argument("--packed", action="store_true")
    parser.add_argument("--bucket", action="store_true")
    parser.add_argument("--brief", action="store_true", help="stop at the first batch")
    options = parser.parse_args()
    records_each = int(options.records) // options.shards
    # The small set shows what an image costs where the index is of no account.
    for shards in min(100, options.shards), options.shards:
        with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
            folder, bucket = Path(name, "pool"), None
            folder.mkdir()
            write_dataset(folder, shards, records_each, options.packed)
            if options.bucket:
                bucket = stack.enter_context(buckets.StandIn(folder.parent))
                stack.enter_context(buckets.pointed_at(bucket.server_port))
            measure(folder, shards, records_each, bucket, options.brief)


if __name__ == "__main__":
    main()
