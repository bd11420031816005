"""A private server in a child process."""

import os
import shutil
import subprocess
from collections.abc import Sequence

from ladle._errors import LadleError


class LocalServer:
    """A `ladle serve` on a free loopback port, which stops when this process ends or dies."""

    def __init__(self, config: str | os.PathLike[str], flags: Sequence[str] = ()) -> None:
        program = shutil.which("ladle")
        if program is None:
            raise LadleError("the `ladle` command is not on PATH")
        self.process = subprocess.Popen(
            [program, "serve", "--exit-with-stdin", *flags, "--", os.fspath(config)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Ctrl-C in a terminal is for the trainer, which may still want to save its state.
            start_new_session=True,
        )
        try:
            self.address, self.metrics_url = self._read_addresses()
        except BaseException:
            self.stop()
            raise

    def _read_addresses(self) -> tuple[str, str | None]:
        assert self.process.stdout is not None
        metrics_url = None
        for line in self.process.stdout:
            what, _, where = line.rstrip("\n").partition(" on ")
            if what == "serving":
                return where, metrics_url
            metrics_url = where
        raise LadleError("the server did not start; it gave the reason on standard error")

    def stop(self) -> None:
        with self.process:
            self.process.terminate()

    def __enter__(self) -> "LocalServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(config: str | os.PathLike[str], **options: object) -> LocalServer:
    """Starts a server for a config file. `options` are its flags, as in `threads=4`."""
    options = {"listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0", **options}
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is not False:
            flags += [flag] if value is True else [flag, str(value)]
    return LocalServer(config, flags)
