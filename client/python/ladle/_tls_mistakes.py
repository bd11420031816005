"""Tells a wrong TLS setting from a server that is down. gRPC calls both UNAVAILABLE."""

import re
from collections.abc import Sequence
from typing import Any

import grpc

_UNTRUSTED = "certificate.verify.failed"
_WRONG_NAME = "hostname verification|not in peer certificate"
# With files that it cannot use, gRPC drops each address before dialling it.
_UNUSABLE = "failed to create secur|empty address list|empty update"
_REMEDIES = {
    _UNTRUSTED: "the server's certificate has expired or is not signed by the CA; "
    "check ca_file or LADLE_CA_FILE",
    _WRONG_NAME: "the server's certificate is for another name; "
    "set server_name or LADLE_SERVER_NAME to one that it has",
    "wrong.version.number": "the server does not use TLS; "
    "tls=False or LADLE_TLS=0 connects in plaintext",
    _UNUSABLE: "the CA, certificate or key is damaged, or the key is not the certificate's",
}
_HUNG_UP = "failed to connect.*(socket closed|reset by peer|broken pipe|end of tcp|secure read)"


def _has(sign: str, details: str) -> bool:
    return re.search(sign, details, re.IGNORECASE) is not None


def named_mistake(details: str) -> str | None:
    """The remedy, if gRPC's message shows the cause."""
    if not _has(f"failed to connect|{_UNUSABLE}", details):
        return None
    return next((remedy for sign, remedy in _REMEDIES.items() if _has(sign, details)), None)


def hung_up(details: str) -> bool:
    """Whether the other side took the connection, and closed it without a word."""
    return _has(_HUNG_UP, details)


def speaks_tls(target: str, options: Sequence[tuple[str, Any]]) -> bool:
    """Starts a handshake that fails, by design, once the server has shown a certificate."""
    options = [*options, ("grpc.ssl_target_name_override", "ladle.invalid")]
    with grpc.secure_channel(target, grpc.ssl_channel_credentials(), options) as channel:
        try:
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=2)
        except grpc.RpcError as error:
            return _has(f"{_UNTRUSTED}|{_WRONG_NAME}", error.details() or "")
    return False


def hang_up_remedy(*, tls: bool, certificate: bool) -> str:
    if not tls:
        return "the server uses TLS; set ca_file or LADLE_CA_FILE"
    if certificate:
        return "the server hangs up on this client's certificate; check its CA and its dates"
    return (
        "the server wants a client certificate; "
        "set cert_file and key_file, or LADLE_CERT_FILE and LADLE_KEY_FILE"
    )
