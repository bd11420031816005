"""Turns addresses into replicas, and follows a name's as they come and go."""

import contextlib
import dataclasses
import ipaddress
import math
import re
import socket
import threading
import time

from ladle._errors import ConfigError

_REFRESH_SECONDS = 5.0
_HURRIED_REFRESH_SECONDS = 0.5
# Some name servers give only a few of the addresses in each answer.
_LINGER_SECONDS = 30.0
_HOST_AND_PORT = re.compile(r"(?:dns:(?:///)?)?(?:\[([^\]]+)\]|([^:/\[\]]+)):(\d+)")


@dataclasses.dataclass(eq=False)
class Replica:
    """One server. `target` is for gRPC, `label` for people, and `host` for its certificate."""

    target: str
    label: str
    host: str = ""
    loopback: bool = False
    # Whether the latest contact got an answer; None before the first.
    answers: bool | None = None
    listed_at: float = 0.0


def _replica_at(ip: str, port: int, host: str) -> Replica:
    parsed = ipaddress.ip_address(ip)
    label = f"{ip}:{port}" if parsed.version == 4 else f"[{ip}]:{port}"
    return Replica(f"ipv{parsed.version}:{label}", label, host, parsed.is_loopback)


class Address:
    """An address as the user wrote it. No method blocks."""

    def __init__(self, text: str) -> None:
        self.text = text
        #: Why the latest look-up failed, or empty.
        self.error = ""
        self._replicas: list[Replica] = []
        self._name = ""
        self._port = 0
        self._looked_up_at = -math.inf
        self._listed_at = 0.0
        self._looking_up = False

        match = _HOST_AND_PORT.fullmatch(text)
        if match is None or match[2] in ("unix", "unix-abstract"):
            # Any other target is gRPC's to understand.
            local = text.startswith(("unix:", "unix-abstract:"))
            self._replicas = [Replica(text, text, loopback=local)]
            return
        host, self._port = match[1] or match[2], int(match[3])
        if self._port > 65535:
            raise ConfigError(f"the port of {text!r} must be at most 65535")
        with contextlib.suppress(ValueError):
            self._replicas = [_replica_at(host, self._port, host)]
        self._name = "" if self._replicas else host

    @property
    def pending(self) -> bool:
        """Whether the name's first look-up has yet to end."""
        return bool(self._name) and self._looked_up_at == -math.inf

    def replicas(self) -> list[Replica]:
        if not self._name:
            return self._replicas
        now = time.monotonic()
        listed = [replica for replica in self._replicas if self._is_current(replica)]
        # A name's IPv4 and IPv6 addresses are the same servers, so one family that works is enough.
        if family := min((r.target[:4] for r in listed if r.answers), default=""):
            listed = [replica for replica in listed if replica.target.startswith(family)]
        troubled = not listed or any(replica.answers is False for replica in listed)
        period = _HURRIED_REFRESH_SECONDS if troubled else _REFRESH_SECONDS
        if not self._looking_up and now - self._looked_up_at >= period:
            self._looking_up = True
            threading.Thread(target=self._look_up, name="ladle-resolve", daemon=True).start()
        return listed

    def _is_current(self, replica: Replica) -> bool:
        unlisted_for = self._listed_at - replica.listed_at
        return unlisted_for <= (_LINGER_SECONDS if replica.answers else 0)

    def _look_up(self) -> None:
        try:
            found = socket.getaddrinfo(self._name, self._port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            # The name server may be what is down, so the replicas that we know stay.
            self.error = f"cannot resolve {self._name}: {error}"
        else:
            now = time.monotonic()
            known = {r.target: r for r in self._replicas if self._is_current(r)}
            for *_, (ip, *_) in found:
                replica = _replica_at(str(ip), self._port, self._name.removesuffix("."))
                known.setdefault(replica.target, replica).listed_at = now
            self._replicas, self._listed_at, self.error = list(known.values()), now, ""
        finally:
            self._looked_up_at = time.monotonic()
            self._looking_up = False
