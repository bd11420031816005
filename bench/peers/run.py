"""Runs one contender once, in a process tree of its own."""

import contextlib
import fcntl
import os
import pickle
import signal
import socket
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from bench.environments import OFFLINE_ON_CPU, ROOT, python_of
from bench.peers import trainer
from bench.peers.contenders import Contender
from bench.peers.job import Batch, Job, Timing, Window

# Reading a large process's memory use takes milliseconds from the cores under test.
_MEMORY_SAMPLE_SECONDS = 0.5
_TIME_LIMIT_SECONDS = 900


class RunError(Exception):
    """A contender failed, or delivered something other than what was asked."""


@dataclass(frozen=True)
class Run:
    # From the launch of the process to the first batch, imports included.
    startup_seconds: float
    peak_memory_bytes: int
    first_pass: Window
    later_passes: Window

    @property
    def was_disturbed(self) -> bool:
        windows = (self.first_pass, self.later_passes)
        return sum(w.other_cpu_seconds for w in windows) > 0.1 * sum(w.cpu_seconds for w in windows)


def _enter_private_network() -> None:
    """Moves this process to a new network namespace, whose only interface is loopback."""
    set_interface_flags, up = 0x8914, 1
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_interface_flags, struct.pack("16sH22x", b"lo", up))


def _memory_bytes(pid: int) -> int:
    """Proportional set size, which counts a page once however many workers share it."""
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_full_info().pss for p in trainer.process_tree(psutil.Process(pid)))
    return 0


def _launch(command: list[str], contender: Contender, folder: Path) -> subprocess.Popen[bytes]:
    try:
        with (folder / "log").open("wb") as log:
            return subprocess.Popen(
                command,
                cwd=ROOT,
                env={**os.environ, **OFFLINE_ON_CPU},
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_enter_private_network if contender.needs_private_network else None,
            )
    except subprocess.SubprocessError:
        raise RunError(
            "it would listen on every interface, and this system allows no network namespace"
        ) from None


def _watch_memory(process: subprocess.Popen[bytes], folder: Path) -> int:
    """Waits for the process to end, and returns its tree's peak while it was being timed."""
    peak, deadline = 0, time.monotonic() + _TIME_LIMIT_SECONDS
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise RunError(f"still running after {_TIME_LIMIT_SECONDS} seconds")
        if not (folder / trainer.TIMING_FILE).exists():
            peak = max(peak, _memory_bytes(process.pid))
        time.sleep(_MEMORY_SAMPLE_SECONDS)
    return peak


def _run_task(task: str, contender: Contender, job: Job, folder: Path) -> tuple[float, int]:
    """Returns the time of the launch and the peak memory."""
    command = [str(python_of(contender.environment)), "-m", trainer.__name__, task, str(folder)]
    (folder / trainer.JOB_FILE).write_bytes(pickle.dumps((contender, job)))
    launch_time = time.monotonic()
    process = _launch(command, contender, folder)
    try:
        peak = _watch_memory(process, folder)
    finally:
        # A worker left behind would slow the next contender.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if process.returncode != 0:
        log = (folder / "log").read_text(errors="replace")
        raise RunError(f"exit status {process.returncode}\n{log[-3000:]}")
    return launch_time, peak


def convert(contender: Contender, job: Job) -> None:
    """Has the contender write the job's data in its own format, beside the shards."""
    with tempfile.TemporaryDirectory() as folder:
        _run_task("convert", contender, job, Path(folder))


def run_once(contender: Contender, job: Job) -> tuple[Run, Batch]:
    """Returns the measurements, and a batch to check."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        launch_time, peak = _run_task("time", contender, job, folder)
        timing: Timing = pickle.loads((folder / trainer.TIMING_FILE).read_bytes())
        with np.load(folder / trainer.BATCH_FILE) as arrays:
            batch = dict(arrays)
    startup_seconds = timing.first_batch_time - launch_time
    return Run(startup_seconds, peak, timing.first_pass, timing.later_passes), batch
