"""The real MinIO, on loopback."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from devtools.buckets.environment import ACCESS_KEY, SECRET_KEY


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
