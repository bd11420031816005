"""Times opening a large label version after its pool has changed, and what identity adds."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import ladle
from bench.features.labels import peak_megabytes, time_publishing
from devtools import images, tfrecord

SHARD_RECORDS = 10_000
# Top-5 labels of 1,000 classes in format 1, which had no identities.
PLAIN_BYTES = 30.05
_DIGITS = 10


def write_shards(folder: Path, prefix: str, first: int, end: int) -> None:
    """Each record has a name and an image of its own: a PNG with its number after its end."""
    blank = b"#" * _DIGITS
    png = images.encode(Image.new("RGB", (8, 8)), "PNG")
    record = tfrecord.example({"image": png + blank, "image/filename": blank + b".png"})
    for shard, start in enumerate(range(first, end, SHARD_RECORDS)):
        numbers = range(start, min(start + SHARD_RECORDS, end))
        records = (record.replace(blank, b"%0*d" % (_DIGITS, number)) for number in numbers)
        tfrecord.write_shard(folder / f"pool-{prefix}{shard:05}", records)


def time_opening(title: str, config: dict[str, Any], cache: Path) -> None:
    """The server has indexed any new shards by the time that it is started."""
    with ladle.serve(config, cache_dir=cache) as server:
        spec = {
            "global_batch_size": 256,
            "sources": [{"dataset": "pool", "labels": {"version": "v"}}],
        }
        start = time.monotonic()
        with ladle.Loader(server.address, spec) as loader:
            next(loader)
            seconds = time.monotonic() - start
            report = loader.describe()["sources"][0]["selection"]
        print(
            f"{title}: first batch in {seconds:.2f} s; {report['kept']} labeled, "
            f"{report['unscored']} unscored, {report['removed']} removed; "
            f"server's peak {peak_megabytes(server):.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    records = parser.parse_args().records
    grown = records + records // 10
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), Path(name, "cache")
        pool = {"input_path": folder / "pool-*", "labels_dir": folder / "labels"}
        config = {"datasets": {"pool": pool}}
        write_shards(folder, "b", 0, records)
        with ladle.serve(config, cache_dir=cache) as server:
            time_publishing(server, "v", np.arange(records), 4096)
        size = (folder / "labels" / "v.labels").stat().st_size
        print(f"identity adds {size / records - PLAIN_BYTES:.2f} bytes a record")
        time_opening("unchanged", config, cache)
        write_shards(folder, "a", records, grown)
        time_opening("a tenth more, in front", config, cache)
        for shard in list(folder.glob("pool-*")):
            shard.unlink()
        write_shards(folder, "c", 1, grown)
        time_opening("every shard cut anew", config, cache)
        time_opening("the same, with the identities cached", config, cache)


if __name__ == "__main__":
    main()
