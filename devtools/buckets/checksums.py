"""The checksums that S3 and GCS keep of an object's whole content."""

import base64
import hashlib
import os
from pathlib import Path

import google_crc32c

# Larger objects have none, since reading them would hold up a listing.
MAX_BYTES = 256 << 20


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        # It was deleted in the middle of a listing.
        return b""


def _etag(content: bytes, part_bytes: int | None) -> str:
    if not part_bytes or len(content) <= part_bytes:
        return hashlib.md5(content).hexdigest()
    starts = range(0, len(content), part_bytes)
    parts = b"".join(hashlib.md5(content[at : at + part_bytes]).digest() for at in starts)
    return f"{hashlib.md5(parts).hexdigest()}-{len(starts)}"


class Checksums:
    """Reads each version of a file once, however many links it has."""

    def __init__(self) -> None:
        # Objects above this size look as if they had been uploaded to S3 in parts of it.
        self.part_bytes: int | None = None
        # S3 then gives ETags that look like MD5s, but are none.
        self.has_kms_key = False
        self._known: dict[tuple[object, ...], str] = {}

    def etag(self, path: Path, info: os.stat_result) -> str:
        if info.st_size > MAX_BYTES:
            return f'"{info.st_mtime_ns}"'
        if self.has_kms_key:
            return f'"{_etag(str((info.st_ino, info.st_mtime_ns)).encode(), None)}"'
        key = ("etag", self.part_bytes, info.st_ino, info.st_mtime_ns, info.st_size)
        if key not in self._known:
            self._known[key] = f'"{_etag(_content(path), self.part_bytes)}"'
        return self._known[key]

    def crc32c(self, path: Path, info: os.stat_result) -> str:
        key = ("crc32c", info.st_ino, info.st_mtime_ns, info.st_size)
        if key not in self._known and info.st_size <= MAX_BYTES:
            crc = google_crc32c.value(_content(path))
            self._known[key] = base64.b64encode(crc.to_bytes(4, "big")).decode()
        return self._known.get(key, "")
