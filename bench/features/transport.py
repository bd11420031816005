"""What carrying a batch costs: the CPU an image on each side, and the rate, for both transports.

./dev run python -m bench.features.transport [--shards 'imagenet/train-*'] [--dtype float32]

The images come from `cache_decoded` unless `--decode` is given, so that the server has little to do
but crop, resize and send. `Most/s` is the rate at which the client's CPU would fill one core.
"""

import argparse
import contextlib
import json
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

import ladle
from bench.fleet import load

NORMALIZE = {"normalize": {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}}


class Costs(NamedTuple):
    images_per_second: float
    client_microseconds: float
    server_microseconds: float


def write_config(folder: Path, arguments: argparse.Namespace) -> Path:
    path = load.write_config(folder, arguments.rows)
    config = json.loads(path.read_text())
    dataset, pipeline = config["datasets"]["photos"], config["pipelines"]["plain"]
    if arguments.shards:
        dataset["input_path"] = str(Path(arguments.shards).absolute())
    dataset["cache_decoded"] = not arguments.decode
    del pipeline["num_classes"], config["pipelines"]["mixed"]
    pipeline["transforms"][0]["random_resized_crop"]["antialias"] = False
    if arguments.dtype != "uint8":
        pipeline.update(dtype=arguments.dtype, transforms=[*pipeline["transforms"], NORMALIZE])
    path.write_text(json.dumps(config))
    return path


@contextlib.contextmanager
def busy_thread() -> Iterator[int]:
    """Holds the interpreter's lock for as long as it may. Gives the clock of its CPU time."""
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        assert thread.ident is not None
        yield time.pthread_getcpuclockid(thread.ident)
    finally:
        stop.set()
        thread.join()


def measure(server: ladle.LocalServer, seconds: float, *, shared: bool, busy: bool) -> Costs:
    process = psutil.Process(server.process.pid)
    with contextlib.ExitStack() as stack:
        loader = stack.enter_context(ladle.Loader(server.address, "plain", shared_memory=shared))
        spinning = stack.enter_context(busy_thread()) if busy else None

        def clocks() -> tuple[float, float, float]:
            spun = 0 if spinning is None else time.clock_gettime(spinning)
            return time.perf_counter(), time.process_time() - spun, sum(process.cpu_times()[:2])

        # Each buffer costs its page faults once.
        for _ in range(40):
            next(loader)
        images, before = 0, clocks()
        while time.perf_counter() - before[0] < seconds:
            images += len(next(loader)["image"])
        wall, client, own = (now - then for now, then in zip(clocks(), before, strict=True))
    return Costs(images / wall, client / images * 1e6, own / images * 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", help="TFRecords of JPEGs; by default, small generated ones")
    parser.add_argument("--decode", action="store_true", help="decode each image at each pass")
    parser.add_argument("--dtype", default="uint8", help="any other is normalised")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=3, help="of each row of the table")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), arguments)
        with ladle.serve(config, listen="127.0.0.1:0", cache_dir=f"{folder}/cache") as server:
            with ladle.Loader(server.address, "plain", overrides={"num_passes": 2}) as loader:
                for _ in loader:
                    pass
            print("| Transport | Busy thread | Images/s | Client µs | Most/s | Server µs |")
            print("|---|---|---:|---:|---:|---:|")
            for shared in (True, False):
                for busy in (False, True):
                    rate, client, own = measure(server, arguments.seconds, shared=shared, busy=busy)
                    print(
                        f"| {'shared memory' if shared else 'TCP'} | {'yes' if busy else 'no'} "
                        f"| {rate:,.0f} | {client:.1f} | {1e6 / client:,.0f} | {own:.0f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
