"""Runs one suite in its library's environment, where Ladle's client may not be installable.

Calls to the server go down a pipe to the parent process, and so do the findings.
"""

import importlib
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class _RemoteServer:
    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            self._parent.send((method, arguments, keywords))
            return self._parent.recv()

        return call


def main(name: str, descriptor: str) -> None:
    suite = importlib.import_module(f"conformance.suites.{name}")
    with Connection(int(descriptor)) as parent:
        findings = [found for check in suite.CHECKS for found in check(_RemoteServer(parent))]
        parent.send((None, suite.VERSIONS, findings))


if __name__ == "__main__":
    main(*sys.argv[1:])
