"""The servers behind a loader's addresses."""

from collections.abc import Mapping, Sequence

import grpc

from ladle import _tls_mistakes
from ladle._addresses import Address, Replica
from ladle._credentials import Credentials, Dialer
from ladle._errors import AccessError, ConfigError, LadleError, UnavailableError, from_rpc_error
from ladle._failures import causes, is_refusal, log, refusal_among
from ladle._stream import PACKED_CHUNK_BYTES

DEFAULT_TIMEOUT_SECONDS = 300.0
DEFAULT_STALL_TIMEOUT_SECONDS = 3600.0
_CHANNEL_OPTIONS = [
    # These keep an idle connection open, and end one whose packets get no acknowledgement.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    # On a slow link, answers to HTTP/2's pings and settings queue behind megabytes of batches, and
    # gRPC does not count those as a sign of life. HealthCheck does, so it is left to judge.
    ("grpc.http2.ping_timeout_ms", 600_000),
    ("grpc.http2.settings_timeout", 600_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A proxy set for downloads would break, or throttle, traffic within the cluster.
    ("grpc.enable_http_proxy", 0),
    # A shared connection would bring along its reconnection delay.
    ("grpc.use_local_subchannel_pool", 1),
    # A packed chunk comes with its header, which is below gRPC's usual limit.
    ("grpc.max_receive_message_length", PACKED_CHUNK_BYTES + (4 << 20)),
]
# Left to itself, gRPC grows its buffer until it holds whole batches that we have yet to read.
_FIXED_BUFFER_OPTIONS = [
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 << 20),
    ("grpc.http2.max_frame_size", 1 << 20),
]


class Replicas:
    """Servers with the same data."""

    def __init__(
        self,
        addresses: str | Sequence[str],
        timeout: float,
        credentials: Credentials | None = None,
        stall_timeout: float = DEFAULT_STALL_TIMEOUT_SECONDS,
    ) -> None:
        texts = [addresses] if isinstance(addresses, str) else list(addresses)
        if not texts:
            raise ConfigError("no address was given")
        if not stall_timeout > 0:
            raise ConfigError(f"stall_timeout is {stall_timeout}; it must be above 0")
        self.timeout = timeout
        self.stall_timeout = stall_timeout
        #: Asked first when one is enough.
        self.favourite: Replica | None = None
        self._announced_refusals: dict[str, str] = {}
        # Plain copies, since ended calls linger as garbage and would keep a private server alive.
        self._addresses = [Address(text[:]) for text in texts]
        self._dialer = Dialer(credentials)
        self._has_worked = False
        self._hung_up_with_tls: set[Replica] = set()

    def __str__(self) -> str:
        return ", ".join(address.text for address in self._addresses)

    @property
    def resolving(self) -> bool:
        """Whether some name has yet to be looked up for the first time."""
        return any(address.pending for address in self._addresses)

    def current(self) -> list[Replica]:
        """Never blocks: names are looked up in the background, as often as is due."""
        by_target: dict[str, Replica] = {}
        for address in self._addresses:
            for replica in address.replicas():
                by_target.setdefault(replica.target, replica)
        return list(by_target.values())

    def connect(self, replica: Replica, *, fixed_buffer: bool = False) -> grpc.Channel:
        """A new channel, whose calls carry the credentials."""
        options = _CHANNEL_OPTIONS + (_FIXED_BUFFER_OPTIONS if fixed_buffer else [])
        return self._dialer.open(replica.target, replica.host, options, loopback=replica.loopback)

    def note_success(self, replica: Replica) -> None:
        replica.answers = self._has_worked = True
        self.favourite = replica

    def error_of(self, failure: grpc.RpcError) -> LadleError:
        # A rotated token may reach the server some time before it reaches us.
        may_lag = self._has_worked and self._dialer.settings.token_file
        if may_lag and failure.code() == grpc.StatusCode.UNAUTHENTICATED:
            return UnavailableError(f"the token is no longer accepted: {failure.details()}")
        return from_rpc_error(failure)

    def note_failure(self, replica: Replica, failure: grpc.RpcError) -> LadleError:
        """As `error_of`, but may take two seconds to look for a TLS mistake."""
        error = self.error_of(failure)
        # Once the settings have worked, a failed handshake is more likely a renewal half done.
        if isinstance(error, UnavailableError) and not self._has_worked:
            error = self._tls_mistake(replica, str(error)) or error
        replica.answers = is_refusal(error)
        return error

    def announce_wait(self, errors: Mapping[str, LadleError]) -> None:
        log.warning("waiting up to %g s for %s: %s", self.timeout, self, self._causes(errors))

    def give_up(self, errors: Mapping[str, LadleError]) -> LadleError:
        """The error to raise once the time is up."""
        return refusal_among(errors) or UnavailableError(
            f"no answer from {self} in {self.timeout:g} s: {self._causes(errors)}"
        )

    def announce_slowness(self, task: str, waited: float) -> None:
        log.warning("%s is slow: %s has taken %d s", self, task, waited)

    def announce_refusal(self, label: str, error: LadleError) -> None:
        """Only once, as a caller may ask the same thing again and again."""
        if self._announced_refusals.get(label) != str(error):
            self._announced_refusals[label] = str(error)
            log.warning("%s refuses what another replica accepts: %s", label, error)

    def stalled(self, task: str) -> LadleError:
        return UnavailableError(
            f"{self} did not {task} in {self.stall_timeout:g} s (stall_timeout); "
            "the storage behind it may be stuck"
        )

    def _causes(self, errors: Mapping[str, LadleError]) -> str:
        unresolved = [address.error for address in self._addresses if address.error]
        return "; ".join(filter(None, [causes(errors), *unresolved])) or "it is silent"

    def _tls_mistake(self, replica: Replica, details: str) -> AccessError | None:
        tls = self._dialer.uses_tls(loopback=replica.loopback)
        if tls and (remedy := _tls_mistakes.named_mistake(details)):
            return AccessError(f"{replica.label}: {remedy} ({details})")
        if not _tls_mistakes.hung_up(details):
            self._hung_up_with_tls.discard(replica)
        elif replica in self._hung_up_with_tls:
            # It hung up before and after showing its certificate, so it is not merely restarting.
            certificate = bool(self._dialer.settings.cert_file)
            remedy = _tls_mistakes.hang_up_remedy(tls=tls, certificate=certificate)
            return AccessError(f"{replica.label}: {remedy}")
        elif _tls_mistakes.speaks_tls(replica.target, _CHANNEL_OPTIONS):
            self._hung_up_with_tls.add(replica)
        return None
