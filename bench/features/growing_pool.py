"""Times what a run pays for a pool that may grow: listing its records, and finding them again."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

from PIL import Image

import ladle
from bench.features.labels import SHARD_RECORDS, peak_megabytes, write_pool
from devtools import images, tfrecord

PIPELINE = {"global_batch_size": 256, "sources": [{"dataset": "pool", "unlabeled": True}]}


def time_first_batch(
    title: str, config: dict[str, Any], cache: Path, state: dict[str, Any] | None = None
) -> dict[str, Any]:
    """On a server that has just started. Returns the loader's state."""
    with ladle.serve(config, cache_dir=cache) as server:
        start = time.monotonic()
        with ladle.Loader(server.address, PIPELINE) as loader:
            if state is not None:
                loader.load_state_dict(state)
            next(loader)
        seconds, peak = time.monotonic() - start, peak_megabytes(server)
        print(f"{title}: first batch in {seconds:.2f} s; server's peak {peak:.0f} MB")
        return loader.state_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000, help="a multiple of 10,000")
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), Path(name, "cache")
        config = write_pool(folder, parser.parse_args().records)
        time_first_batch("storing the list", config, cache)
        state = time_first_batch("with the list stored", config, cache)
        record = tfrecord.example({"image": images.encode(Image.new("RGB", (8, 8), "red"), "PNG")})
        tfrecord.write_shard(folder / "pool-+new", [record] * SHARD_RECORDS)
        time_first_batch("storing the grown pool's list", config, cache)
        time_first_batch("resuming on the old records", config, cache, state)


if __name__ == "__main__":
    main()
