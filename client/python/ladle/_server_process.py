"""Runs `ladle serve` as a child process."""

import contextlib
import importlib
import importlib.util
import os
import re
import selectors
import shutil
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Any

from ladle._config import config_text
from ladle._errors import LadleError

Path = str | os.PathLike[str]
_STDERR = 2
_READ_BYTES = 1 << 16

_running: set["ServerProcess"] = set()


def find_program() -> Path:
    if importlib.util.find_spec("ladle_server") is not None:
        return str(importlib.import_module("ladle_server").program())
    program = shutil.which("ladle")
    if program is None:
        raise LadleError(
            "there is no server: pip install the root of Ladle's repository, install ladle-server, "
            "or put `ladle` on PATH"
        )
    return program


def flags_of(options: Mapping[str, object]) -> list[str]:
    """The command line of a private server with these keywords of `ladle.serve`."""
    flags = []
    for name, value in {"listen": "private", "metrics_listen": "private", **options}.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not False and value is not None:
            # Apart, the value of a misspelt flag would be taken for the config.
            flags += [f"{flag}={value}"] if value != "" else [flag, ""]
    return flags


def _pass_on(log: IO[bytes]) -> bytes:
    """Copies what the server has logged to this process's standard error."""
    text = log.read(_READ_BYTES)
    with contextlib.suppress(OSError), open(_STDERR, "wb", closefd=False) as ours:
        ours.write(text)
    return text


def reason_in(log: str) -> str:
    """What the command said last, without the log before it."""
    _, *errors = re.split(r"^ladle: ", log, flags=re.MULTILINE)
    return (errors[-1] if errors else "\n".join(log.splitlines()[-3:])).strip()


class ServerProcess:
    """A server that has started. It runs for as long as it has owners.

    A thread passes on its log, and clears up when it has ended. `owners` is the socket by which the
    owners reach it, which this takes over.
    """

    def __init__(
        self,
        config: Path | Mapping[str, Any],
        flags: Sequence[str],
        program: Path | None,
        owners: socket.socket,
        folder: str | None = None,
    ) -> None:
        self._private_socket = ""
        self._follower = threading.Thread(target=self._follow, name="ladle-log", daemon=True)
        # A pipe leaves no file behind, and the server takes its relative paths from its folder.
        reading, writing = os.pipe()
        path = f"/dev/fd/{reading}" if isinstance(config, Mapping) else os.fspath(config)
        with owners, open(writing, "wb") as pipe, open(reading, "rb") as servers_end:
            text = (config_text(config) or "{}") if isinstance(config, Mapping) else ""
            self.process = subprocess.Popen(
                [program or find_program(), "serve", "--exit-with-stdin", *flags, "--", path],
                stdin=owners.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                pass_fds=[reading] if text else [],
                cwd=folder,
                env={"LADLE_LOG_LEVEL": "warning", **os.environ},
                # Ctrl-C in a terminal is for the trainer, which may still want to save its state.
                start_new_session=True,
            )
            servers_end.close()
            _running.add(self)
            with contextlib.suppress(BrokenPipeError), pipe:
                pipe.write(text.encode(errors="surrogateescape"))
        try:
            announced, log = self._wait_for_start()
            if "serving" not in announced:
                reason = reason_in(log) or f"it ended with status {self.process.wait()}"
                reason = re.sub(rf"{path}(:\d+)?", "config", reason) if text else reason
                raise LadleError(f"the server did not start: {reason}")
        except BaseException:
            self.process.terminate()
            self._clear_up()
            raise
        self.address = announced["serving"]
        self.metrics_url = announced.get("metrics")
        if "--listen=private" in flags:
            self._private_socket = self.address.removeprefix("unix:")
        self._follower.start()

    def _wait_for_start(self) -> tuple[dict[str, str], str]:
        """The addresses that the server announces, and its log until then."""
        stdout, stderr = self.process.stdout, self.process.stderr
        assert stdout is not None
        assert stderr is not None
        said = log = b""
        with selectors.DefaultSelector() as pipes:
            pipes.register(stdout, selectors.EVENT_READ)
            pipes.register(stderr, selectors.EVENT_READ)
            while pipes.get_map() and not re.search(rb"^serving on .*\n", said, re.MULTILINE):
                # The log first, so that all of it has been passed on when the server is up.
                if any(key.fileobj is stderr for key, _ in pipes.select()):
                    pipe, text = stderr, _pass_on(stderr)
                    log = (log + text)[-_READ_BYTES:]
                else:
                    pipe, text = stdout, stdout.read(_READ_BYTES)
                    said += text
                if not text:
                    pipes.unregister(pipe)
        announced = re.findall(r"^(\w+) on (.*)$", os.fsdecode(said), re.MULTILINE)
        return dict(announced), log.decode(errors="replace")

    def _follow(self) -> None:
        assert self.process.stderr is not None
        while _pass_on(self.process.stderr):
            pass
        self._clear_up()

    def _clear_up(self) -> None:
        with self.process:
            pass
        _running.discard(self)
        if self._private_socket:
            # The server removes these itself, unless it was killed.
            with contextlib.suppress(OSError):
                os.unlink(self._private_socket)
                os.rmdir(os.path.dirname(self._private_socket))

    def stop(self) -> None:
        """Waits until the server has ended. Does nothing in a forked child."""
        self.process.terminate()
        if self._follower.is_alive():
            self._follower.join()


def _let_go_in_child() -> None:
    while _running:
        process = _running.pop().process
        for pipe in (process.stdout, process.stderr):
            assert pipe is not None
            pipe.close()
        process.returncode = 0  # It is not this process's to stop or wait for.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)
