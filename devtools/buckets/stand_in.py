"""A small stand-in for both clouds."""

import contextlib
import re
import ssl
import time
import urllib.parse
import urllib.request

from devtools.buckets.gcs import GcsApi
from devtools.buckets.s3 import S3Api
from devtools.buckets.store import Request, Store


class _Handler(S3Api, GcsApi):
    """Reads HTTP itself, since http.server spends more on the headers than on a download."""

    def handle(self) -> None:
        # Clients hang up in the middle of a download when they have enough.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while line := self.rfile.readline():
                self._serve(*line.decode().split()[:2])

    def _serve(self, method: str, target: str) -> None:
        headers = {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        if "expect" in headers:
            self.connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = self.rfile.read(int(headers.get("content-length", 0)))
        path, _, text = target.partition("?")
        query = dict(urllib.parse.parse_qsl(text, keep_blank_values=True))
        # Every name under localhost is this machine, which allows addressing by virtual host.
        if host := re.match(r"(.+)\.localhost\b", headers.get("host", "")):
            path = f"/{host[1]}{path}"
        if gcs := re.match(r"(?:/upload|/download)?/storage/v1/b/([^/]+)/o/?(.*)", path):
            bucket, key, answer = gcs[1], gcs[2], self._gcs
            kind = "download" if "alt" in query else "stat" if key else "list"
        else:
            (bucket, _, key), answer = path[1:].partition("/"), self._s3
            kind = "stat" if method == "HEAD" else "download" if key else "list"
        if bucket == "computeMetadata":
            kind, answer = "token", self._token
        kind = {"PUT": "write", "POST": "write", "DELETE": "delete"}.get(method, kind)
        request = Request(method, kind, bucket, urllib.parse.unquote(key), query, headers, body)
        with self.server.lock:
            self.server.requests[kind] += 1
            self.server.bytes_received += len(body)
        if self.server.delay_seconds:
            time.sleep(self.server.delay_seconds)
        if reply := self.server.screen(request) or answer(request):
            content = b"" if method == "HEAD" else reply.text.encode()
            self._send(reply.status, {"Content-Length": len(content), **reply.headers}, content)


class StandIn(Store):
    """Serves each subfolder of `root` as a bucket, through S3's API and GCS's JSON API.

    With an `identity`, the one port takes HTTPS too. S3's signatures are not checked.
    """

    handler = _Handler
