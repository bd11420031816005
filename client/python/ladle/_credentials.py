"""What a client proves itself with, and whom it trusts."""

import collections
import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from ladle._errors import ConfigError

File = str | os.PathLike[str]

_MOST_FILE_CHARACTERS = 4 << 20
_TEXT_FIELDS = ("ca_file", "cert_file", "key_file", "token_file", "server_name")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Credentials:
    """Each field that is None comes from the environment, as `ca_file` does from LADLE_CA_FILE.

    The files are read again as they are needed, so they may be renewed under a running trainer.

    Args:
        ca_file: PEM certificates that the server's must be signed by. By default, public ones.
        cert_file: This client's PEM certificate, for a server that asks for one.
        key_file: Its private key.
        token_file: Bearer tokens, one a line. The first is sent.
        server_name: The name that the server's certificate must have. By default, the address's.
        tls: By default on if a CA, certificate or server name is given, or if a token would leave
            this machine. False sends everything, the token too, in plaintext.
    """

    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    token_file: File | None = None
    server_name: str | None = None
    tls: bool | None = None


def _with_environment(given: Credentials) -> Credentials:
    found: dict[str, Any] = {
        field: os.environ.get(f"LADLE_{field.upper()}")
        for field in _TEXT_FIELDS
        if getattr(given, field) is None
    }
    if given.tls is None and (switch := os.environ.get("LADLE_TLS")):
        if switch.lower() not in ("0", "1", "false", "true"):
            raise ConfigError(f"LADLE_TLS is {switch!r}; it must be 1, 0, true or false")
        found["tls"] = switch.lower() in ("1", "true")
    return dataclasses.replace(given, **found)


def _read(field: str, path: File) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_FILE_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {field} {path}: {error.strerror}") from None
    if len(text) > _MOST_FILE_CHARACTERS:
        raise ConfigError(f"{field} {path} is larger than 4 MiB")
    return text


def _read_pem(field: str, path: File | None) -> bytes | None:
    if not path:
        return None
    text = _read(field, path)
    if "-----BEGIN " not in text:
        raise ConfigError(f"{field} {path} is not a PEM file in ASCII or UTF-8")
    return text.encode()


def _read_token(path: File) -> str:
    lines = map(str.strip, _read("token_file", path).split("\n"))
    token = next((line for line in lines if line and not line.startswith("#")), "")
    if not token:
        raise ConfigError(f"token_file {path} holds no token")
    if not re.fullmatch("[!-~]+", token):
        raise ConfigError(f"the first token in {path} is not one word of ASCII; save it as UTF-8")
    return token


_CallDetails = collections.namedtuple(
    "_CallDetails", "method timeout metadata credentials wait_for_ready compression"
)


class _Bearer(
    grpc.UnaryUnaryClientInterceptor,  # type: ignore[misc]
    grpc.UnaryStreamClientInterceptor,  # type: ignore[misc]
    grpc.StreamUnaryClientInterceptor,  # type: ignore[misc]
    grpc.StreamStreamClientInterceptor,  # type: ignore[misc]
):
    """Adds the token to each call. gRPC's call credentials would not work without TLS."""

    def __init__(self, path: File) -> None:
        self._path = path
        self._token = _read_token(path)

    def _intercept(self, proceed: Callable[..., Any], details: Any, request: Any) -> Any:
        # The file may be in the middle of being rewritten.
        with contextlib.suppress(ConfigError):
            self._token = _read_token(self._path)
        metadata = [*(details.metadata or ()), ("authorization", f"Bearer {self._token}")]
        kept = _CallDetails(*(getattr(details, field) for field in _CallDetails._fields))
        return proceed(kept._replace(metadata=metadata), request)

    intercept_unary_unary = intercept_unary_stream = _intercept
    intercept_stream_unary = intercept_stream_stream = _intercept


class Dialer:
    """Opens channels with credentials. A file that stops being readable keeps its last content."""

    def __init__(self, credentials: Credentials | None) -> None:
        self.settings = settings = _with_environment(credentials or Credentials())
        if bool(settings.cert_file) != bool(settings.key_file):
            raise ConfigError("cert_file and key_file must be given together")
        self._bearer = _Bearer(settings.token_file) if settings.token_file else None
        self._certificates = None if settings.tls is False else self._read_certificates()

    def uses_tls(self, *, loopback: bool) -> bool:
        settings = self.settings
        if settings.tls is not None:
            return settings.tls
        asked = settings.ca_file or settings.cert_file or settings.server_name
        return bool(asked or (settings.token_file and not loopback))

    def open(
        self, target: str, host: str, options: Sequence[tuple[str, Any]], *, loopback: bool
    ) -> grpc.Channel:
        """`host` is the name that `target` was resolved from, or empty."""
        if self.uses_tls(loopback=loopback):
            with contextlib.suppress(ConfigError):
                self._certificates = self._read_certificates()
            if name := self.settings.server_name or host:
                options = [*options, ("grpc.ssl_target_name_override", name)]
            channel = grpc.secure_channel(target, self._certificates, options)
        else:
            channel = grpc.insecure_channel(target, options)
        return grpc.intercept_channel(channel, self._bearer) if self._bearer else channel

    def _read_certificates(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(
            _read_pem("ca_file", self.settings.ca_file),
            _read_pem("key_file", self.settings.key_file),
            _read_pem("cert_file", self.settings.cert_file),
        )
