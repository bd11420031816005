"""One exception for each failure that a caller can act on."""

import re

import grpc


class LadleError(Exception):
    """The base of all errors that Ladle raises."""


class ConfigError(LadleError, ValueError):
    """The pipeline, or an argument such as the rank, is invalid."""


class NotFoundError(LadleError, LookupError):
    """There is no such pipeline, file or feature."""


class DataError(LadleError):
    """A shard or record is damaged or unreadable, or a label is out of range."""


class MismatchError(LadleError):
    """The server would give other batches than the saved state or the stream so far."""


class ResourceError(LadleError):
    """The server lacks the memory, or the request is past one of its limits."""


class AccessError(LadleError, PermissionError):
    """The server refuses the token or the certificate, or TLS is set up wrongly."""


class UnavailableError(LadleError, ConnectionError):
    """No server answered in time."""


_BY_CODE: dict[grpc.StatusCode, type[LadleError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: ConfigError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.DATA_LOSS: DataError,
    grpc.StatusCode.FAILED_PRECONDITION: MismatchError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceError,
    grpc.StatusCode.UNAUTHENTICATED: AccessError,
    grpc.StatusCode.PERMISSION_DENIED: AccessError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: UnavailableError,
    # A server that is shut down cancels its calls.
    grpc.StatusCode.CANCELLED: UnavailableError,
}
# How gRPC reports some broken connections, under the codes UNKNOWN and INTERNAL.
_BROKEN_CONNECTION = ("Stream removed", "RST_STREAM")
_CLOSED_SOCKET = re.compile("failed to connect.*unix:.*Permission denied")


def has_trailer(error: grpc.RpcError, key: str) -> bool:
    """Whether the server ended the call with the trailing metadata `key: 1`."""
    return (key, "1") in (error.trailing_metadata() or ())


def from_status(code: int, message: str) -> LadleError:
    kinds = {each.value[0]: kind for each, kind in _BY_CODE.items()}
    return kinds.get(code, LadleError)(message)


def from_rpc_error(error: grpc.RpcError) -> LadleError:
    """An UnavailableError is worth another try; any other is the server's answer."""
    details = error.details() or error.code().name
    kind = _BY_CODE.get(error.code())
    if kind is ResourceError and has_trailer(error, "ladle-retry"):
        return UnavailableError(f"overloaded: {details}")
    if kind is UnavailableError and _CLOSED_SOCKET.match(details):
        return AccessError(
            "this user may not open the server's socket; run as the server's user, or have it "
            f"listen on a port with --token-file or --insecure ({details})"
        )
    if kind is None and any(sign in details for sign in _BROKEN_CONNECTION):
        return UnavailableError(details)
    if kind is None:
        return LadleError(f"{error.code().name}: {details}")
    return kind(details)
