"""Bucket servers on loopback: the real MinIO, and a small stand-in for both clouds."""

import collections
import contextlib
import datetime
import email.utils
import http.server
import json
import os
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock
from xml.sax.saxutils import escape

ACCESS_KEY, SECRET_KEY, TOKEN = "dummy-access-key", "dummy-secret-key", "dummy-gcs-token"


@contextlib.contextmanager
def pointed_at(port: int) -> Iterator[None]:
    """Has both SDKs in child processes use one loopback port, and look nowhere else."""
    url = f"http://127.0.0.1:{port}"
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "GOOGLE_"))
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


class StandIn(http.server.ThreadingHTTPServer):
    """Serves each subfolder of `root` as a bucket: S3's reads, and GCS's reads and writes."""

    request_queue_size = 1024

    def __init__(self, root: Path, delay_seconds: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.delay_seconds = root, delay_seconds
        # What happens to the next downloads: "busy", "cut" or "refuse".
        self.faults: list[str] = []
        self.requests: collections.Counter[str] = collections.Counter()  # By their kind.
        self.download_sizes: list[int] = []
        self.uploads: dict[str, bytearray] = {}
        self.download_began = threading.Event()
        self.may_download = threading.Event()
        self.may_download.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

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

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up in the middle of a download when they have enough."""


def _iso(path: Path) -> str:
    time = datetime.datetime.fromtimestamp(path.stat().st_mtime, datetime.UTC)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def log_message(self, *_: object) -> None:
        pass

    def _handle(self) -> None:
        time.sleep(self.server.delay_seconds)
        url = urllib.parse.urlsplit(self.path)
        parts = [urllib.parse.unquote(part) for part in url.path.split("/")[1:]]
        query = dict(urllib.parse.parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if parts[0] == "computeMetadata":
            token = {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}
            self._json({**token, "email": "test@example.com", "scopes": ["all"]})
        elif "v1" in parts[:3]:
            self._gcs(parts[parts.index("v1") + 2 :], query, body)
        else:
            self._s3(parts[0], "/".join(parts[1:]), query)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _handle  # noqa: N815

    def _start(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {"Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _reply(self, status: int, text: str = "", headers: dict[str, str] | None = None) -> None:
        self._start(status, len(text.encode()), headers or {})
        self.wfile.write(text.encode())

    def _json(self, content: object) -> None:
        self._reply(200, json.dumps(content))

    def _download(self, path: Path) -> None:
        self.server.download_began.set()
        self.server.may_download.wait()
        size = path.stat().st_size
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        start, end = int(first), min(int(last or size) + 1, size)
        fault = None
        with contextlib.suppress(IndexError):
            fault = self.server.faults.pop()
        if fault == "refuse":
            message = f"<Message>{SECRET_KEY} {self.headers['Authorization']}</Message>"
            return self._reply(403, f"<Error><Code>AccessDenied</Code>{message}</Error>")
        if fault == "busy" or start >= size:
            return self._reply(503 if fault else 416)
        self.server.download_sizes.append(end - start)
        self._start(206, end - start, {"Content-Range": f"bytes {start}-{end - 1}/{size}"})
        self.close_connection = fault == "cut"
        with path.open("rb") as file:
            self.connection.sendfile(file, start, (end - start + 1) // 2 if fault else end - start)

    def _list(self, bucket: str, query: dict[str, str]) -> tuple[list[str], list[str]]:
        self.server.requests["list"] += 1
        root, prefix = self.server.root / bucket, query.get("prefix", "")
        names = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
        rests = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        deeper = {rest for rest in rests if "delimiter" in query and "/" in rest}
        folders = {f"{prefix}{rest.split('/')[0]}/" for rest in deeper}
        return [prefix + rest for rest in rests if rest not in deeper], sorted(folders)

    def _s3(self, bucket: str, key: str, query: dict[str, str]) -> None:
        path = self.server.root / bucket / key
        if "list-type" in query:
            names, folders = self._list(bucket, query)
            items = [
                f"<CommonPrefixes><Prefix>{escape(f)}</Prefix></CommonPrefixes>" for f in folders
            ]
            items += [
                f"<Contents><Key>{escape(name)}</Key><Size>{(path / name).stat().st_size}</Size>"
                f"<LastModified>{_iso(path / name)}</LastModified></Contents>"
                for name in names
            ]
            self._reply(200, f"<ListBucketResult>{''.join(items)}</ListBucketResult>")
        elif not path.is_file():
            self._reply(404)
        elif self.command == "HEAD":
            info = path.stat()
            modified = email.utils.formatdate(info.st_mtime, usegmt=True)
            self._start(
                200, info.st_size, {"ETag": f'"{info.st_mtime_ns}"', "Last-Modified": modified}
            )
        else:
            self._download(path)

    def _describe(self, bucket: str, name: str) -> dict[str, str]:
        path = self.server.root / bucket / name
        info = path.stat()
        numbers = {"size": str(info.st_size), "generation": str(info.st_mtime_ns)}
        return {"bucket": bucket, "name": name, "timeCreated": _iso(path), **numbers}

    def _write(self, bucket: str, name: str, content: bytes) -> dict[str, str]:
        path = self.server.root / bucket / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # As in a real bucket, no reader sees half an object.
        draft = self.server.root / f".upload-{threading.get_ident()}"
        draft.write_bytes(content)
        draft.replace(path)
        return self._describe(bucket, name)

    def _gcs(self, parts: list[str], query: dict[str, str], body: bytes) -> None:
        bucket, name = parts[0], parts[2] if len(parts) > 2 else ""
        path = self.server.root / bucket / name
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self._reply(401)
        elif self.command == "PUT":
            self.server.uploads[self.path] += body
            content = bytes(self.server.uploads[self.path])
            if self.headers["Content-Range"].endswith("*"):
                self._reply(308, "", {"Range": f"bytes=0-{len(content) - 1}"})
            else:
                self._json(self._write(bucket, name, content))
        elif "uploadType" in query:
            name = urllib.parse.quote(query.get("name") or json.loads(body)["name"], safe="")
            session = f"/upload/storage/v1/b/{bucket}/o/{name}"
            self.server.uploads[session] = bytearray()
            self._reply(200, "", {"Location": f"http://{self.headers['Host']}{session}"})
        elif not name:
            names, folders = self._list(bucket, query)
            items = [self._describe(bucket, each) for each in names]
            self._json({"name": bucket, "items": items, "prefixes": folders})
        elif not path.is_file() or query.get("generation") not in (
            None,
            str(path.stat().st_mtime_ns),
        ):
            self._reply(404)
        elif "rewriteTo" in parts:
            self._json(
                {"done": True, "resource": self._write(parts[5], parts[7], path.read_bytes())}
            )
        elif self.command == "DELETE":
            path.unlink()
            self._reply(204)
        elif query.get("alt") == "media":
            self._download(path)
        else:
            self._json(self._describe(bucket, name))
