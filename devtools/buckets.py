"""Bucket servers on loopback: the real MinIO, and a small stand-in for both clouds.

`python -m devtools.buckets ROOT` runs the stand-in as a process of its own, and prints its port.
"""

import argparse
import collections
import contextlib
import dataclasses
import datetime
import email.utils
import http.server
import itertools
import json
import os
import re
import socket
import socketserver
import ssl
import subprocess
import threading
import time
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol
from unittest import mock
from xml.sax.saxutils import escape

ACCESS_KEY, SECRET_KEY, TOKEN = "dummy-access-key", "dummy-secret-key", "dummy-gcs-token"


@contextlib.contextmanager
def pointed_at(port: int, authority: Path | None = None) -> Iterator[None]:
    """Has child processes use one loopback port for both clouds, and look nowhere else.

    Given the certificate of an `authority`, they use HTTPS and trust that.
    """
    url = f"{'https' if authority else 'http'}://127.0.0.1:{port}"
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "GOOGLE_", "GS_")) and not name.lower().endswith("_proxy")
    }
    ours = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CLOUD_STORAGE_EMULATOR_ENDPOINT": url,
        "GCE_METADATA_ROOT": f"127.0.0.1:{port}",
        "HOME": os.devnull,  # Where Google's SDK looks for a login.
        "no_proxy": "127.0.0.1",
    }
    if authority:
        ours |= dict.fromkeys(["SSL_CERT_FILE", "AWS_CA_BUNDLE", "CURL_CA_BUNDLE"], str(authority))
    with mock.patch.dict(os.environ, kept | ours, clear=True):
        yield


class Minio:
    def __init__(self, port: int) -> None:
        self.port = port

    def request(self, method: str, path: str, content: bytes = b"") -> bytes:
        """A request that curl signs, so that what Ladle reads is not what Ladle wrote."""
        command = ["curl", "-sSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]
        command += ["-u", f"{ACCESS_KEY}:{SECRET_KEY}", "-X", method, "--data-binary", "@-"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "Content-Type: a/b"]
        url = f"http://127.0.0.1:{self.port}/{urllib.parse.quote(path)}"
        return subprocess.check_output([*command, url], input=content)


@contextlib.contextmanager
def _reserved_port() -> Iterator[int]:
    """A port that a server may bind, but that the kernel gives to nobody who asks for any."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[Minio]:
    settings = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
        "MINIO_CI_CD": "on",  # Allows a folder on the root disk.
    }
    command = ["minio", "server", "--quiet", str(folder / "data"), "--address"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        _reserved_port() as port,
        subprocess.Popen([*command, f"127.0.0.1:{port}"], env=settings) as process,
    ):
        try:
            while True:
                assert process.poll() is None, "minio did not start"
                with contextlib.suppress(OSError):
                    opener.open(f"http://127.0.0.1:{port}/minio/health/cluster").close()
                    break
                time.sleep(0.05)
            yield Minio(port)
        finally:
            process.kill()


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
class _Upload:
    key: str
    only_new: bool
    metadata: dict[str, str]
    # By number on S3, and by offset on GCS.
    parts: dict[int, bytes] = dataclasses.field(default_factory=dict)
    # What GCS answers from the last part on.
    outcome: Reply | None = None


class StandIn(http.server.ThreadingHTTPServer):
    """Serves each subfolder of `root` as a bucket, through S3's API and GCS's JSON API.

    With an `identity`, the one port takes HTTPS too. S3's signatures are not checked.
    """

    request_queue_size = 1024

    def __init__(
        self, root: Path, delay_seconds: float = 0, identity: Identity | None = None
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.delay_seconds = root, delay_seconds
        self.tls = None
        if identity:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(identity.cert, identity.key)
        self.page_size = 1000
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
        self.uploads: dict[str, _Upload] = {}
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


def _iso(info: os.stat_result) -> str:
    time = datetime.datetime.fromtimestamp(info.st_mtime_ns // 10**9, datetime.UTC)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def _etag(info: os.stat_result) -> str:
    return f'"{info.st_mtime_ns}"'


def _xml(name: str, *inner: str, **fields: object) -> str:
    texts = "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in fields.items())
    return f"<{name}>{texts}{''.join(inner)}</{name}>"


def _s3_error(status: int, code: str, message: str = "") -> Reply:
    return Reply(status, _xml("Error", Code=code, Message=message))


def _keys(bucket: Path, prefix: str, after: str, deep: bool) -> Iterator[str]:
    """In order, and reading only the folders that it must. Unless `deep`, folders stand as one."""
    folder = prefix[: prefix.rfind("/") + 1]
    try:
        with os.scandir(bucket / folder) as entries:
            keys = sorted(folder + entry.name + "/" * entry.is_dir() for entry in entries)
    except (FileNotFoundError, NotADirectoryError):
        return
    for key in keys:
        if not key.startswith(prefix):
            continue
        if not key.endswith("/"):
            if key > after:
                yield key
        elif deep:
            if key > after or after.startswith(key):
                yield from _keys(bucket, key, after, deep)
        elif key > after and any(_keys(bucket, key, "", deep=True)):
            yield key


class _Handler(socketserver.StreamRequestHandler):
    """Reads HTTP itself, since http.server spends more on the headers than on a download."""

    disable_nagle_algorithm = True
    server: StandIn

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

    def _send(self, status: int, headers: dict[str, Any], content: bytes = b"") -> None:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with self.server.lock:
            self.server.bytes_sent += len(content)
        start = f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\n{lines}\r\n"
        self.connection.sendall(start.encode() + content)

    def _token(self, request: Request) -> Reply | None:
        token = {"access_token": self.server.token, "expires_in": 3600, "token_type": "Bearer"}
        return Reply(200, json.dumps({**token, "email": "test@example.com", "scopes": ["all"]}))

    def _headers_of(self, path: Path, info: os.stat_result) -> dict[str, str]:
        metadata = self.server.metadata.get(path, {})
        return {
            "ETag": _etag(info),
            "Last-Modified": email.utils.formatdate(info.st_mtime_ns // 10**9, usegmt=True),
            "Content-Length": str(info.st_size),
            **{f"x-amz-meta-{name}": value for name, value in metadata.items()},
        }

    def _download(self, request: Request, path: Path, etag: str | None) -> Reply | None:
        """Of an object that must still have this `etag`."""
        if not self.server.download_began.is_set():
            self.server.download_began.set()
        self.server.may_download.wait()
        fault = None
        with contextlib.suppress(IndexError):
            fault = self.server.faults.pop()
        if fault == "refuse":
            echo = request.headers.get("authorization", "")
            echo += f" {SECRET_KEY}" * echo.startswith("AWS")
            return _s3_error(403, "AccessDenied", echo)
        if fault == "busy":
            return _s3_error(503, "SlowDown")
        with path.open("rb", buffering=0) as file:
            info = os.fstat(file.fileno())
            if etag not in (None, _etag(info)):
                return _s3_error(412, "PreconditionFailed")
            headers, start, end = self._headers_of(path, info), 0, info.st_size
            if wanted := request.headers.get("range"):
                first, _, last = wanted.removeprefix("bytes=").partition("-")
                start = int(first) if first else max(end - int(last), 0)
                end = min(int(last) + 1, end) if first and last else end
                if start >= end:
                    return _s3_error(416, "InvalidRange")
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{info.st_size}"
            count = (end - start) // 2 if fault == "cut" else end - start
            with self.server.lock:
                self.server.download_sizes.append(end - start)
                self.server.bytes_sent += count
            self._send(206 if wanted else 200, {**headers, "Content-Length": end - start})
            if isinstance(self.connection, ssl.SSLSocket):
                for at in range(start, start + count, 1 << 20):
                    size = min(1 << 20, start + count - at)
                    self.connection.sendall(os.pread(file.fileno(), size, at))
            elif count:
                self.connection.sendfile(file, start, count)
        if fault == "cut":
            raise ConnectionAbortedError
        return None

    def _page(self, request: Request, after: str, size: str | None) -> tuple[list[str], str]:
        """Some keys, and the last of them if more follow."""
        count = min(int(size or 1000), self.server.page_size)
        prefix, deep = request.query.get("prefix", ""), not request.query.get("delimiter")
        keys = _keys(self.server.root / request.bucket, prefix, after, deep)
        page = list(itertools.islice(keys, count))
        return page, page[-1] if page and any(keys) else ""

    def _stats(self, bucket: str, keys: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        for key in keys:
            # It may have been deleted meanwhile.
            with contextlib.suppress(FileNotFoundError):
                if not key.endswith("/"):
                    yield key, (self.server.root / bucket / key).stat()

    def _finish(self, bucket: str, upload: _Upload, reply: Callable[[Path], Reply]) -> Reply:
        path = self.server.root / bucket / upload.key
        # As in a real bucket, no reader sees half an object.
        draft = self.server.root / f".upload-{threading.get_ident()}"
        draft.write_bytes(b"".join(part for _, part in sorted(upload.parts.items())))
        with self.server.lock:
            if upload.only_new and path.is_file():
                draft.unlink()
                return _s3_error(412, "PreconditionFailed")
            # The time serves as the generation, and a file's own is too coarse for that.
            os.utime(draft, ns=(time.time_ns(),) * 2)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)
            self.server.metadata[path] = upload.metadata
            upload.outcome, upload.parts = reply(path), {}
            if self.server.answers_to_lose:
                self.server.answers_to_lose -= 1
                raise ConnectionAbortedError
        return upload.outcome

    def _s3(self, request: Request) -> Reply | None:
        path = self.server.root / request.bucket / request.key
        if not (self.server.root / request.bucket).is_dir():
            return _s3_error(404, "NoSuchBucket")
        if request.kind == "list":
            return self._s3_list(request)
        if request.kind == "write":
            return self._s3_write(request)
        if request.kind == "delete":
            if "uploadId" in request.query:
                self.server.uploads.pop(request.query["uploadId"], None)
            elif path.is_file():
                path.unlink(missing_ok=True)
            return Reply(204)
        if not request.key:
            return Reply(200)
        if not path.is_file():
            return _s3_error(404, "NoSuchKey")
        if request.kind == "stat":
            return Reply(200, "", self._headers_of(path, path.stat()))
        return self._download(request, path, request.headers.get("if-match"))

    def _s3_list(self, request: Request) -> Reply:
        query = request.query
        token = bytes.fromhex(query.get("continuation-token", "")).decode()
        after = token or query.get("start-after") or query.get("marker", "")
        keys, last = self._page(request, after, query.get("max-keys"))
        fields: dict[str, object] = {"KeyCount": len(keys), "IsTruncated": str(bool(last)).lower()}
        encode: Callable[[str], str] = str
        if "encoding-type" in query:
            fields["EncodingType"], encode = "url", lambda key: urllib.parse.quote_plus(key, "/")
        if last:
            fields |= {"NextContinuationToken": last.encode().hex(), "NextMarker": encode(last)}
        items = [
            _xml("Contents", Key=encode(key), Size=s.st_size, LastModified=_iso(s), ETag=_etag(s))
            for key, s in self._stats(request.bucket, keys)
        ]
        items += [_xml("CommonPrefixes", Prefix=encode(key)) for key in keys if key.endswith("/")]
        return Reply(200, _xml("ListBucketResult", *items, Name=request.bucket, **fields))

    def _s3_write(self, request: Request) -> Reply:
        query, uploads = request.query, self.server.uploads
        only_new = request.headers.get("if-none-match") == "*"
        if "uploadId" not in query:
            metadata = {
                name.removeprefix("x-amz-meta-"): value
                for name, value in request.headers.items()
                if name.startswith("x-amz-meta-")
            }
            upload = _Upload(request.key, only_new, metadata)
            if "uploads" in query:
                uploads[name := uuid.uuid4().hex] = upload
                return Reply(200, _xml("InitiateMultipartUploadResult", UploadId=name))
            upload.parts[1] = request.body
            return self._finish(request.bucket, upload, lambda _: Reply(200))
        if query["uploadId"] not in uploads:
            return _s3_error(404, "NoSuchUpload")
        if "partNumber" in query:
            uploads[query["uploadId"]].parts[int(query["partNumber"])] = request.body
            return Reply(200, "", {"ETag": f'"part-{query["partNumber"]}"'})
        upload = dataclasses.replace(uploads.pop(query["uploadId"]), only_new=only_new)
        done = Reply(200, _xml("CompleteMultipartUploadResult", Key=request.key))
        return self._finish(request.bucket, upload, lambda _: done)

    def _describe(self, bucket: str, key: str, info: os.stat_result) -> dict[str, object]:
        numbers = {"size": str(info.st_size), "generation": str(info.st_mtime_ns)}
        metadata = self.server.metadata.get(self.server.root / bucket / key, {})
        names = {"bucket": bucket, "name": key}
        return {**names, **numbers, "timeCreated": _iso(info), "metadata": metadata}

    def _gcs(self, request: Request) -> Reply | None:
        bucket, query, token = request.bucket, request.query, self.server.token
        path = self.server.root / bucket / request.key
        if request.headers.get("authorization") != (token and f"Bearer {token}"):
            return Reply(401, json.dumps({"error": {"message": "Invalid Credentials"}}))
        if not (self.server.root / bucket).is_dir():
            return Reply(404)
        if request.kind == "list":
            after = bytes.fromhex(query.get("pageToken", "")).decode()
            if start := query.get("startOffset"):
                # This comes just before `start`, which is itself listed.
                after = after or start[:-1] + chr(ord(start[-1]) - 1) + chr(0x10FFFF)
            keys, last = self._page(request, after, query.get("maxResults"))
            page = {
                "items": [self._describe(bucket, *each) for each in self._stats(bucket, keys)],
                "prefixes": [key for key in keys if key.endswith("/")],
                "nextPageToken": last.encode().hex(),
            }
            return Reply(200, json.dumps({name: value for name, value in page.items() if value}))
        if "uploadType" in query:
            return self._gcs_write(request)
        if not path.is_file():
            return Reply(404)
        if request.kind == "delete":
            path.unlink(missing_ok=True)
            return Reply(204)
        if request.kind == "stat":
            return Reply(200, json.dumps(self._describe(bucket, request.key, path.stat())))
        generation = query.get("ifGenerationMatch") or query.get("generation")
        return self._download(request, path, generation and f'"{generation}"')

    def _gcs_write(self, request: Request) -> Reply:
        bucket, query, body = request.bucket, request.query, request.body

        def describe(path: Path) -> Reply:
            return Reply(200, json.dumps(self._describe(bucket, upload.key, path.stat())))

        if "upload_id" not in query:
            content = None
            if query["uploadType"] == "multipart":
                boundary = request.headers["content-type"].partition("boundary=")[2]
                parts = (b"\r\n" + body).split(f"\r\n--{boundary}".encode())[1:3]
                body, content = (part.partition(b"\r\n\r\n")[2] for part in parts)
            resource = json.loads(body or "{}")
            only_new = query.get("ifGenerationMatch") == "0"
            key = query.get("name") or resource["name"]
            upload = _Upload(key, only_new, resource.get("metadata", {}))
            if content is not None:
                upload.parts[0] = content
                return self._finish(bucket, upload, describe)
            self.server.uploads[name := uuid.uuid4().hex] = upload
            scheme = "https" if isinstance(self.connection, ssl.SSLSocket) else "http"
            session = f"/upload/storage/v1/b/{bucket}/o?uploadType=resumable&upload_id={name}"
            return Reply(200, "", {"Location": f"{scheme}://{request.headers['host']}{session}"})
        upload = self.server.uploads[query["upload_id"]]
        if request.method == "DELETE":
            del self.server.uploads[query["upload_id"]]
            return Reply(204)
        if upload.outcome:
            return upload.outcome
        span, _, total = request.headers["content-range"].removeprefix("bytes ").partition("/")
        held = sum(map(len, upload.parts.values()))
        if body:
            # Bytes that are held already are passed over.
            upload.parts[held] = body[held - int(span.partition("-")[0]) :]
            held += len(upload.parts[held])
        if total == str(held):
            return self._finish(bucket, upload, describe)
        return Reply(308, "", {"Range": f"bytes=0-{held - 1}"} if held else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder whose subfolders are the buckets")
    parser.add_argument("--delay-ms", type=float, default=0, help="added to each request")
    parser.add_argument("--answers-to-lose", type=int, default=0, help="of the first writes")
    options = parser.parse_args()
    with StandIn(options.root, options.delay_ms / 1000) as stand_in:
        stand_in.answers_to_lose = options.answers_to_lose
        print(stand_in.server_port, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
