"""Trains through random faults, and checks every batch against an undisturbed run.

Three replicas serve four ranks, each a process: even ranks use the Python client and odd ones the
C++ client, through `ladle bench`. Prints the longest wait for a batch under each kind of fault.

    ./dev run python -m bench.fleet.chaos --faults 100
"""

import argparse
import collections
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import google_crc32c

import ladle
from bench.fleet.servers import Link, Replica
from devtools import images, tfrecord

PIPELINE = {
    "global_batch_size": 24,
    "num_classes": 100,
    "sources": [{"dataset": "labeled"}, {"dataset": "pseudo", "data_ratio": 2}],
    "transforms": [
        {"random_resized_crop": {"size": 48}},
        {"rand_augment": {"cutout_const": 10}},
        {"normalize": {"mean": [124, 116, 104], "std": [58, 57, 57]}},
    ],
}
WORLD_SIZES = (1, 2, 4, 8)
STEP_SECONDS = 0.01
# As small as with large batches, so that it hides no stall.
PREFETCH = 3
# More than is ever asked for ahead, so that every rank meets the fault.
STEPS_PER_FAULT = 16
PATIENCE_SECONDS = 60
CLIENTS = ("Python", "C++")


class ChaosError(Exception):
    """A batch was wrong, lost or repeated, or a trainer failed or stopped."""


@dataclass(frozen=True)
class Seen:
    checksum: int
    waited: float


def checksum(batch: ladle.Batch) -> int:
    """As `ladle bench --checksums` computes it."""
    return int(google_crc32c.value(b"".join(batch[name].tobytes() for name in sorted(batch))))


def train(addresses: str, rank: int, world_size: int, state: str) -> None:
    with ladle.Loader(addresses.split(","), "train", rank, world_size, prefetch=PREFETCH) as loader:
        loader.load_state_dict(json.loads(state))
        while True:
            step, before = loader.step, loader.wait_seconds
            crc = checksum(next(loader))
            print(f"step {step} crc32c {crc:08x} waited {loader.wait_seconds - before}", flush=True)
            time.sleep(STEP_SECONDS)


class Trainer:
    """One rank's process, and what it has reported."""

    def __init__(self, addresses: str, rank: int, world_size: int, state: dict[str, object]):
        self.rank, self.world_size, self.client = rank, world_size, CLIENTS[rank % 2]
        self.start = int(str(state["step"]))
        self.seen: list[Seen] = []
        self._other_lines: list[str] = []
        self._disorder = ""
        if self.client == "Python":
            command = [sys.executable, "-m", "bench.fleet.chaos", "--train", addresses]
            command += [str(rank), str(world_size), json.dumps(state)]
        else:
            command = ["ladle", "bench", addresses, "train", "--checksums", "--seconds=1e6"]
            command += [f"--rank={rank}", f"--world-size={world_size}", "--timeout=300"]
            command += [f"--start-step={self.start}", f"--step-seconds={STEP_SECONDS}"]
            command += [f"--prefetch={PREFETCH}"]
        # Of four ranks, each client has one with each transport.
        environment = os.environ | ({"LADLE_SHARED_MEMORY": "0"} if rank % 4 in (0, 3) else {})
        self._process = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    @property
    def step(self) -> int:
        return self.start + len(self.seen)

    def wait_for(self, step: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.step < step:
            if not self._reader.is_alive() or time.monotonic() > deadline:
                said = "".join(self._other_lines[-20:])
                raise ChaosError(f"{self} stopped at step {self.step}: {self._disorder}\n{said}")
            time.sleep(0.005)

    def kill(self) -> None:
        with self._process:
            self._process.kill()
            self._reader.join()

    def __str__(self) -> str:
        return f"rank {self.rank} of {self.world_size} ({self.client})"

    def _read(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            match line.split():
                case ["step", step, "crc32c", crc, "waited", waited]:
                    if int(step) != self.step:
                        self._disorder = f"it got step {step} instead"
                        return
                    self.seen.append(Seen(int(crc, 16), float(waited)))
                case _:
                    self._other_lines.append(line)


def write_data(folder: Path) -> Path:
    for name, count in (("labeled", 17), ("pseudo", 61)):
        encoded = [images.encode(images.photo(count + i, 60, 80)) for i in range(count)]
        records = [
            tfrecord.example({"image/encoded": image, "image/class/label": label})
            for label, image in enumerate(encoded)
        ]
        tfrecord.write_shard(folder / name, records)
    datasets = {name: {"input_path": name} for name in ("labeled", "pseudo")}
    config = folder / "config.json"
    config.write_text(json.dumps({"datasets": datasets, "pipelines": {"train": PIPELINE}}))
    return config


class Chaos:
    """Each fault is a context that the ranks must get through, and that is mended on leaving."""

    def __init__(self, folder: Path, seed: int, stack: contextlib.ExitStack) -> None:
        self._random = random.Random(seed)
        self._config = write_data(folder)
        self._cache = folder / "cache"
        self._replicas: list[Replica] = []
        for number in range(2, 6):
            self._replicas.append(Replica(self._config, f"127.0.0.{number}", cache_dir=self._cache))
            stack.callback(self._replicas[-1].stop)
        # The trainers know a fourth address, at which no server runs for now.
        self._replicas[-1].stop()
        self._link = stack.enter_context(contextlib.closing(Link(self._replicas[0].address)))
        addresses = [self._link.address, *(replica.address for replica in self._replicas[1:])]
        self._addresses = ",".join(addresses)
        self._state = ladle.Loader(addresses, "train").state_dict()
        self._trainers: list[Trainer] = []
        self._earlier: list[Trainer] = []
        stack.callback(self._stop_trainers)
        self._start_trainers(4, 0)
        self.faults: dict[str, Callable[[], contextlib.AbstractContextManager[None]]] = {
            "kill -9": lambda: self._stopped(signal.SIGKILL),
            "SIGTERM": lambda: self._stopped(signal.SIGTERM),
            "SIGSTOP": self._frozen,
            "connection cut": self._cut,
            "new replica": self._added,
            "all down and back": self._all_down,
            "other world size": self._resized,
        }

    def kinds(self, count: int) -> list[str]:
        """Rounds of every kind, each in a random order."""
        names = list(self.faults)
        rounds = (self._random.sample(names, len(names)) for _ in range(0, count, len(names)))
        return [kind for kinds in rounds for kind in kinds][:count]

    def inflict(self, kind: str) -> dict[str, float]:
        """The longest wait for a batch in each client, from the fault until it is mended."""
        time.sleep(self._random.uniform(0, 0.05))
        before = {trainer: len(trainer.seen) for trainer in self._trainers}
        with self.faults[kind]():
            self._advance(STEPS_PER_FAULT)
        self._advance(2)
        longest = dict.fromkeys(CLIENTS, 0.0)
        for trainer in self._trainers:
            waits = [seen.waited for seen in trainer.seen[before.get(trainer, 0) :]]
            longest[trainer.client] = max(longest[trainer.client], *waits)
        return longest

    def verify(self) -> int:
        """Compares every batch with one from a single quiet server. Returns their number."""
        self._stop_trainers()
        with ladle.serve(self._config, cache_dir=self._cache) as server:
            for trainer in self._earlier:
                place = (trainer.rank, trainer.world_size, trainer.start)
                with ladle.Loader(server.address, "train", *place) as loader:
                    for step, seen in enumerate(trainer.seen, trainer.start):
                        if checksum(next(loader)) != seen.checksum:
                            raise ChaosError(f"{trainer} got other bytes at step {step}")
        return sum(len(trainer.seen) for trainer in self._earlier)

    def _advance(self, steps: int) -> None:
        for trainer, goal in [(trainer, trainer.step + steps) for trainer in self._trainers]:
            trainer.wait_for(goal)

    def _start_trainers(self, world_size: int, step: int) -> None:
        state = {**self._state, "step": step}
        for rank in range(world_size):
            self._trainers.append(Trainer(self._addresses, rank, world_size, state))
        self._advance(1)

    def _stop_trainers(self) -> None:
        for trainer in self._trainers:
            trainer.kill()
        self._earlier += self._trainers
        self._trainers = []

    def _restart_trainers(self, world_size: int) -> None:
        step = min(trainer.step for trainer in self._trainers)
        self._stop_trainers()
        self._start_trainers(world_size, step)

    def _running(self) -> list[Replica]:
        return [replica for replica in self._replicas if replica.running]

    @contextlib.contextmanager
    def _stopped(self, number: signal.Signals) -> Iterator[None]:
        replica = self._random.choice(self._running())
        replica.stop(number)
        yield
        replica.start()

    @contextlib.contextmanager
    def _frozen(self) -> Iterator[None]:
        replica = self._random.choice(self._running())
        replica.freeze()
        yield
        replica.thaw()

    @contextlib.contextmanager
    def _cut(self) -> Iterator[None]:
        self._link.cut_after(self._random.randrange(20_000, 200_000))
        if not self._link.was_cut.wait(PATIENCE_SECONDS):
            raise ChaosError("no trainer uses the first replica any more")
        yield

    @contextlib.contextmanager
    def _added(self) -> Iterator[None]:
        """As in a rolling upgrade, an old replica then makes way."""
        old = self._random.choice(self._running()[1:])
        next(replica for replica in self._replicas if not replica.running).start()
        old.stop(signal.SIGTERM)
        yield

    @contextlib.contextmanager
    def _all_down(self) -> Iterator[None]:
        replicas = self._running()
        for replica in replicas:
            replica.stop()
        time.sleep(self._random.uniform(0.1, 0.5))
        for replica in self._random.sample(replicas, len(replicas)):
            replica.start()
        yield

    @contextlib.contextmanager
    def _resized(self) -> Iterator[None]:
        self._restart_trainers(self._random.choice([w for w in WORLD_SIZES if w != 4]))
        yield
        self._restart_trainers(4)


def run(folder: Path, faults: int, seed: int) -> tuple[int, dict[str, list[dict[str, float]]]]:
    """The number of batches verified, and each fault's stalls by its kind."""
    stalls = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        chaos = Chaos(folder, seed, stack)
        for kind in chaos.kinds(faults):
            stalls[kind].append(chaos.inflict(kind))
        return chaos.verify(), stalls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        addresses, rank, world_size, state = arguments.train
        return train(addresses, int(rank), int(world_size), state)
    with tempfile.TemporaryDirectory() as folder:
        batches, stalls = run(Path(folder), arguments.faults, arguments.seed)
    print(f"{arguments.faults} faults; all {batches} batches equal those of an undisturbed run")
    print("| Fault | Times | Longest stall, Python | Longest stall, C++ |\n|---|---|---|---|")
    for kind, found in sorted(stalls.items()):
        longest = (f"{max(stall[client] for stall in found):.2f} s" for client in CLIENTS)
        print(f"| {kind} | {len(found)} | {' | '.join(longest)} |")


if __name__ == "__main__":
    main()
