"""Certificates for tests and benchmarks, made with the `openssl` command."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = ("DNS:localhost", "IP:127.0.0.1")


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _make(folder: Path, name: str, days: int, *arguments: str | Path) -> Identity:
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-noenc", "-days", str(days)]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    files: list[str | Path] = ["-out", made.cert, "-keyout", made.key]
    subprocess.run([*command, *files, *arguments], check=True, capture_output=True)
    return made


class Authority:
    """A certificate authority whose files, and those it issues, lie in `folder`."""

    def __init__(self, folder: Path, name: str = "ca") -> None:
        self._folder = Path(folder)
        self._own = _make(self._folder, name, 30, "-addext", "basicConstraints=critical,CA:TRUE")
        self.cert = self._own.cert

    def issue(self, name: str, valid_for: Sequence[str] = LOOPBACK, days: int = 2) -> Identity:
        """NAME.crt and NAME.key, for a server or a client. `valid_for` holds DNS: and IP: names."""
        signer: list[str | Path] = ["-CA", self._own.cert, "-CAkey", self._own.key]
        names = ["-addext", "subjectAltName=" + ",".join(valid_for)]
        return _make(self._folder, name, days, *signer, *names)
