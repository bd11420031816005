"""The private server that the processes of one job on one machine share.

They meet at a socket in Linux's abstract namespace, named after the job. Whoever binds the name
starts the server and hands it the socket, so there is one server, no process is special, and a
name is free again when its server has ended, however it ended. Each end checks that the other is
the same user.
"""

import contextlib
import errno
import hashlib
import itertools
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ladle._config import config_text
from ladle._errors import AccessError, ConfigError, LadleError, UnavailableError
from ladle._launcher import place_of_process
from ladle._owner import Owner
from ladle._server_process import ServerProcess, flags_of

# Each of these is the same in all ranks of a job, and differs between jobs that run at once.
_JOB_VARIABLES = ("MASTER_PORT", "SLURM_STEP_ID", "PMIX_NAMESPACE", "FLUX_JOB_ID")
_QUALIFIERS = ("MASTER_ADDR", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID")
_MOST_TRIES = 500
_PAUSE_SECONDS = 0.02

_requests = itertools.count()


def _job(world_size: int) -> object:
    if world_size == 1:
        return "process", os.getpid()
    if any(name in os.environ for name in _JOB_VARIABLES):
        return [os.environ.get(name) for name in (*_JOB_VARIABLES, *_QUALIFIERS)]
    return "children", os.getppid()


@contextlib.contextmanager
def _on_the_cores_of_all_ranks(world_size: int) -> Iterator[None]:
    """A launcher may have bound this rank to its share of the cores, and a child inherits that."""
    own = os.sched_getaffinity(0)
    if world_size > 1:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, own | os.sched_getaffinity(os.getppid()))
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def _connect(name: str) -> Owner | None:
    with contextlib.ExitStack() as unless_kept:
        connection = unless_kept.enter_context(socket.socket(socket.AF_UNIX))
        try:
            connection.connect(name)
        except (ConnectionError, BlockingIOError):
            return None
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if (user := struct.unpack("iII", credentials)[1]) != os.geteuid():
            raise AccessError(
                f"user {user} holds the socket @{name[1:]}, at which this job's ranks would find "
                "their server; give the job another port, or start a server and pass its address"
            )
        unless_kept.pop_all()
    return Owner(connection)


class HeldData:
    """Datasets that the job's server has for as long as this object lives.

    A copy in another process, or a process that has since become one of several ranks, finds its
    own job's server.

    Args:
        datasets: As in a config. Relative paths start at the working folder.
        options: The keywords of `ladle.serve`.
    """

    def __init__(self, datasets: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        if sys.platform != "linux":
            raise LadleError("the server runs only on Linux: start one there, and pass its address")
        self._config = {"datasets": dict(datasets)}
        self._folder = os.getcwd()
        self._program = options.get("program")
        flags = {key: each for key, each in options.items() if key != "program"}
        self._flags = flags_of({"metrics_listen": "off", **flags})
        self._owner: Owner | None = None
        self._name = self._address = ""

    def address(self, world_size: int) -> str:
        """Starts the server if need be, and returns once it has opened the datasets."""
        # A loader that one rank reads alone, as for validation, is still part of the job.
        with contextlib.suppress(ConfigError):
            world_size = max(world_size, place_of_process("auto", None)[1])
        # Containers may share a network, and so these names, while a path means another file.
        container = os.stat("/proc/self/ns/mnt").st_ino
        key = _job(world_size), os.geteuid(), container, self._folder, self._program, self._flags
        name = "\0ladle-job-" + hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
        if name != self._name or self._owner is None or not self._owner.is_open:
            self._owner, self._address = self._join(name, world_size)
            self._name = name
        return self._address

    def _join(self, name: str, world_size: int) -> tuple[Owner, str]:
        request = f"hold {next(_requests)} {config_text(self._config)}"
        for _ in range(_MOST_TRIES):
            with contextlib.ExitStack() as unless_kept:
                owner = _connect(name) or self._start(name, world_size)
                if owner is None:
                    time.sleep(_PAUSE_SECONDS)
                    continue
                # An exception's traceback, which a notebook keeps, would keep the server.
                unless_kept.callback(owner.close)
                try:
                    address = owner.ask("address")
                except EOFError:
                    # The server was stopping, or the rank that started it had a mistake.
                    time.sleep(_PAUSE_SECONDS)
                    continue
                try:
                    owner.ask(request)
                except EOFError:
                    raise UnavailableError("the server ended while it opened the data") from None
                unless_kept.pop_all()
                return owner, address
        raise UnavailableError(f"the socket @{name[1:]} is taken, but no server answers there")

    def _start(self, name: str, world_size: int) -> Owner | None:
        """None if another process has got there first."""
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(name)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return None
                raise
            listener.listen(socket.SOMAXCONN)
            # Before the server starts, as it would stop at once without an owner.
            owner = _connect(name)
            assert owner is not None
            try:
                with _on_the_cores_of_all_ranks(world_size):
                    ServerProcess(self._config, self._flags, self._program, listener, self._folder)
            except BaseException:
                owner.close()
                raise
            return owner

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_owner": None}
