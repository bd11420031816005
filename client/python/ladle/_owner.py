"""The connection that keeps a private server alive. The server's owners.h has the protocol."""

import os
import socket
import threading
import weakref

from ladle._errors import from_status

_open: "weakref.WeakSet[Owner]" = weakref.WeakSet()


class Owner:
    """The server stops once all its owners are closed, dropped or dead. Thread-safe."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        self._connection = connection
        self._lock = threading.Lock()
        self._unanswered = 0
        self._received = b""
        self.close = weakref.finalize(self, connection.close)
        # Other exit handlers may still need the server.
        self.close.atexit = False  # type: ignore[misc]
        _open.add(self)

    @property
    def is_open(self) -> bool:
        return self.close.alive

    def ask(self, request: str) -> str:
        """Raises the server's error, or EOFError if the server has gone."""
        with self._lock:
            try:
                self._connection.sendall(request.encode(errors="surrogateescape") + b"\0")
                # After Ctrl-C, the answer to an earlier request comes first.
                self._unanswered += 1
                while self._received.count(0) < self._unanswered:
                    if not (piece := self._connection.recv(1 << 16)):
                        raise EOFError
                    self._received += piece
            except OSError:
                raise EOFError from None
            answer = self._received.split(b"\0")[-2]
            self._received, self._unanswered = b"", 0
        code, _, text = os.fsdecode(answer).partition(" ")
        if int(code):
            raise from_status(int(code), text)
        return text


def _let_go_in_child() -> None:
    """A forked child's copy of the connection would keep the server alive."""
    for owner in list(_open):
        owner.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)
