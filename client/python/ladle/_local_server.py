"""A private server in a child process."""

import socket
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ladle import _notebook
from ladle._errors import UnavailableError
from ladle._owner import Owner
from ladle._server_process import Path, ServerProcess, flags_of

# A script with one server need not keep it in a variable.
_latest: "LocalServer | None" = None
_started_by: "weakref.WeakKeyDictionary[LocalServer, _notebook.Run]" = weakref.WeakKeyDictionary()


class _Address(str):
    """Keeps its server alive, for a caller or a loader that holds nothing else."""

    server: "LocalServer"

    def __str__(self) -> str:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self[:],)


class LocalServer:
    """A `ladle serve` in a child process, which stops when this process ends or dies.

    It also stops once a later one has been started and nothing refers to it or to its `address`,
    and when the notebook cell that started it starts one again.
    """

    def __init__(
        self,
        config: Path | Mapping[str, Any],
        flags: Sequence[str] = (),
        program: Path | None = None,
    ) -> None:
        global _latest
        run = _notebook.current_run()
        # A notebook keeps what its cells have shown, so these may never be dropped.
        for server, earlier in list(_started_by.items()):
            if run is not None and run.repeats(earlier):
                server.stop()
        ours, theirs = socket.socketpair()
        self._owner = Owner(ours)
        try:
            self._child = ServerProcess(config, flags, program, theirs)
        except BaseException:
            self._owner.close()
            raise
        self.process = self._child.process
        self.metrics_url = self._child.metrics_url
        _latest = self
        if run is not None:
            _started_by[self] = run

    @property
    def address(self) -> str:
        address = _Address(self._child.address)
        address.server = self
        return address

    def reload(self) -> None:
        """Reads the config and looks for new files, and returns when it serves them.

        They are for loaders that are made afterwards, or that `switch` to them. If something that
        worked would break, this raises the error and changes nothing.
        """
        try:
            self._owner.ask("reload")
        except EOFError:
            raise UnavailableError("the server has stopped") from None

    def stop(self) -> None:
        """Waits until the server has ended. Does nothing in a forked child."""
        self._child.stop()
        self._owner.close()

    def __enter__(self) -> "LocalServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = f"process {self.process.pid}" if self.process.poll() is None else "stopped"
        return f"<ladle.LocalServer at {self.address}, {state}>"


def serve(
    config: Path | Mapping[str, Any], *, program: Path | None = None, **options: object
) -> LocalServer:
    """Starts a private server, and returns once it is ready.

    It listens on a Unix socket that other users cannot reach, starts only if all the config's
    datasets and pipelines work, and logs only warnings and errors.

    Args:
        config: A config file, or its content as a dict, whose relative paths start at the working
            folder.
        program: The server's executable. By default that of the `ladle_server` package, or else
            `ladle` on PATH.
        options: The flags of `ladle serve`, as in `threads=4`, `listen="127.0.0.1:0"`,
            `log_level="info"` or `strict=False`.
    """
    return LocalServer(config, flags_of({"strict": True, **options}), program)
