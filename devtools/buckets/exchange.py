"""What S3's API and GCS's have in common: downloads, pages of keys and whole objects."""

import bisect
import contextlib
import datetime
import email.utils
import functools
import http.server
import itertools
import os
import socketserver
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from devtools.buckets.environment import SECRET_KEY
from devtools.buckets.store import Reply, Request, Store, Upload


def time_of(info: os.stat_result) -> str:
    time = datetime.datetime.fromtimestamp(info.st_mtime_ns // 10**9, datetime.UTC)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def xml(name: str, *inner: str, **fields: object) -> str:
    texts = "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in fields.items())
    return f"<{name}>{texts}{''.join(inner)}</{name}>"


def s3_error(status: int, code: str, message: str = "") -> Reply:
    return Reply(status, xml("Error", Code=code, Message=message))


def _folder_keys(bucket: Path, folder: str, _changed: int) -> list[str]:
    with os.scandir(bucket / folder) as entries:
        return sorted(folder + entry.name + "/" * entry.is_dir() for entry in entries)


# Otherwise each page of a long listing would sort the whole folder again.
_settled_keys = functools.lru_cache(maxsize=4)(_folder_keys)


def _keys(bucket: Path, prefix: str, after: str, deep: bool) -> Iterator[str]:
    """In order, and reading only the folders that it must. Unless `deep`, folders stand as one."""
    folder = prefix[: prefix.rfind("/") + 1]
    try:
        changed = (bucket / folder).stat().st_mtime_ns
        # A folder's time is too coarse to show a change that follows another at once.
        is_settled = time.time_ns() - changed > 10**9
        keys = (_settled_keys if is_settled else _folder_keys)(bucket, folder, changed)
    except (FileNotFoundError, NotADirectoryError):
        return
    # The subfolder in which `after` lies comes just before it.
    start = max(bisect.bisect_left(keys, after) - 1, 0)
    for key in itertools.islice(keys, start, None):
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


class Exchange(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Store

    def _send(self, status: int, headers: dict[str, Any], content: bytes = b"") -> None:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        with self.server.lock:
            self.server.bytes_sent += len(content)
        start = f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\n{lines}\r\n"
        self.connection.sendall(start.encode() + content)

    def _headers_of(self, path: Path, info: os.stat_result) -> dict[str, str]:
        metadata = self.server.metadata.get(path, {})
        return {
            "ETag": self.server.checksums.etag(path, info),
            "Last-Modified": email.utils.formatdate(info.st_mtime_ns // 10**9, usegmt=True),
            "Content-Length": str(info.st_size),
            **{f"x-amz-meta-{name}": value for name, value in metadata.items()},
        }

    def _download(
        self, request: Request, path: Path, is_wanted: Callable[[os.stat_result], bool]
    ) -> Reply | None:
        if not self.server.download_began.is_set():
            self.server.download_began.set()
        self.server.may_download.wait()
        fault = None
        with contextlib.suppress(IndexError):
            fault = self.server.faults.pop()
        if fault == "refuse":
            echo = request.headers.get("authorization", "")
            echo += f" {SECRET_KEY}" * echo.startswith("AWS")
            return s3_error(403, "AccessDenied", echo)
        if fault == "busy":
            return s3_error(503, "SlowDown")
        with path.open("rb", buffering=0) as file:
            info = os.fstat(file.fileno())
            if not is_wanted(info):
                return s3_error(412, "PreconditionFailed")
            headers, start, end = self._headers_of(path, info), 0, info.st_size
            if wanted := request.headers.get("range"):
                first, _, last = wanted.removeprefix("bytes=").partition("-")
                start = int(first) if first else max(end - int(last), 0)
                end = min(int(last) + 1, end) if first and last else end
                if start >= end:
                    return s3_error(416, "InvalidRange")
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

    def _finish(self, bucket: str, upload: Upload, reply: Callable[[Path], Reply]) -> Reply:
        path = self.server.root / bucket / upload.key
        # As in a real bucket, no reader sees half an object.
        draft = self.server.root / f".upload-{threading.get_ident()}"
        draft.write_bytes(b"".join(part for _, part in sorted(upload.parts.items())))
        with self.server.lock:
            if upload.only_new and path.is_file():
                draft.unlink()
                return s3_error(412, "PreconditionFailed")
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
