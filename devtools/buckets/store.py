"""What the stand-in bucket keeps, whichever cloud's API a request speaks."""

import collections
import contextlib
import dataclasses
import http.server
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

from devtools.buckets.checksums import Checksums
from devtools.buckets.environment import TOKEN


class Identity(Protocol):
    """A server's certificate and its key."""

    @property
    def cert(self) -> Path: ...
    @property
    def key(self) -> Path: ...


@dataclasses.dataclass
class Request:
    method: str
    # "download", "stat", "list", "write", "delete", or "token" for Google's metadata server.
    kind: str
    bucket: str
    key: str
    query: dict[str, str]
    # With names in lower case.
    headers: dict[str, str]
    body: bytes


@dataclasses.dataclass
class Reply:
    status: int
    text: str = ""
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Upload:
    key: str
    only_new: bool
    metadata: dict[str, str]
    # By number on S3, and by offset on GCS.
    parts: dict[int, bytes] = dataclasses.field(default_factory=dict)
    # What GCS answers from the last part on.
    outcome: Reply | None = None


class Store(http.server.ThreadingHTTPServer):
    """The stand-in's listener, its counts, and the faults that a test asks of it."""

    handler: type[socketserver.BaseRequestHandler]
    request_queue_size = 1024

    def __init__(
        self, root: Path, delay_seconds: float = 0, identity: Identity | None = None
    ) -> None:
        super().__init__(("127.0.0.1", 0), self.handler)
        self.root, self.delay_seconds = root, delay_seconds
        self.tls = None
        if identity:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(identity.cert, identity.key)
        self.page_size = 1000
        self.checksums = Checksums()
        # What the metadata server hands out and GCS asks for. With None, GCS is public.
        self.token: str | None = TOKEN
        # Sees each request first, and may answer it.
        self.screen: Callable[[Request], Reply | None] = lambda _: None
        # What happens to the next downloads: "busy", "cut" or "refuse".
        self.faults: list[str] = []
        # So many of the next objects are written, but their writers get no answer.
        self.answers_to_lose = 0

        self.lock = threading.Lock()
        self.requests: collections.Counter[str] = collections.Counter()  # By their kind.
        self.connections = self.bytes_sent = self.bytes_received = 0
        self.download_sizes: list[int] = []
        self.uploads: dict[str, Upload] = {}
        self.metadata: dict[Path, dict[str, str]] = {}
        self.download_began = threading.Event()
        self.may_download = threading.Event()
        self.may_download.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset_counts(self) -> None:
        with self.lock:
            self.requests.clear()
            self.download_sizes.clear()
            self.connections = self.bytes_sent = self.bytes_received = 0

    @contextlib.contextmanager
    def holding_downloads(self) -> Iterator[threading.Event]:
        """Downloads wait until the block ends. The event is set when the first one does."""
        self.may_download.clear()
        self.download_began.clear()
        try:
            yield self.download_began
        finally:
            self.may_download.set()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self.lock:
            self.connections += 1
        # This is the byte that starts a TLS handshake.
        if self.tls and request.recv(1, socket.MSG_PEEK) == b"\x16":
            with self.tls.wrap_socket(request, server_side=True) as secure:
                super().finish_request(secure, client_address)
        else:
            super().finish_request(request, client_address)
