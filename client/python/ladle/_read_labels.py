"""Reads a label version back, as columns."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._addresses import Replica
from ladle._errors import ConfigError, LadleError
from ladle._fan_out import Attempt, HedgedCall
from ladle._forks import breaking_forks
from ladle._health import HealthCheck
from ladle._masks import mask_column
from ladle._replicas import Replicas
from ladle._schema import Message

Columns = dict[str, NDArray[Any]]

_PIECE_BYTES = 1 << 20
_DTYPES = {
    "index": "<i8",
    "augmentation": "<i4",
    "label": "<i4",
    "confidence": "<f4",
    "box": "<f4",
    "classes": "<i4",
    "probabilities": "<f4",
    "embedding": "<f4",
}
_OUTPUTS = ("classes", "probabilities", "embedding")
_Piece = _schema.with_fields_as_bytes(_schema.ReadLabelsResponse, _DTYPES, keep=["key"])


class _Call:
    """One call of ReadLabels. Its first messages give `header` and `class_names`."""

    def __init__(self, replicas: Replicas, replica: Replica, request: Message) -> None:
        self.replica = replica
        # gRPC would otherwise read far ahead of a caller who is slow.
        self.channel = replicas.connect(replica, fixed_buffer=True)
        self.header: Message = None
        self.class_names: list[str] = []
        self._forks = breaking_forks()
        method = self.channel.unary_stream("/ladle.v1.LabelStore/ReadLabels")
        self._messages = method(request.SerializeToString())

    def is_usable(self) -> bool:
        return self._forks == breaking_forks()

    def ask(self) -> Future[bytes]:
        """The next piece of rows, or nothing if the header is still to come."""
        answer: Future[bytes] = Future()
        threading.Thread(target=self._wait, args=[answer], name="ladle-labels", daemon=True).start()
        return answer

    def _wait(self, answer: Future[bytes]) -> None:
        try:
            if self.header is not None:
                answer.set_result(next(self._messages))
                return
            header = _schema.ReadLabelsResponse.FromString(next(self._messages)).header
            while len(self.class_names) < header.num_class_names:
                names = _schema.ReadLabelsResponse.FromString(next(self._messages)).class_names
                self.class_names += names
            self.header = header
            answer.set_result(b"")
        except StopIteration:
            answer.set_exception(LadleError("the server ended the stream early"))
        except (grpc.RpcError, ValueError) as failure:
            # The second is gRPC's word for a channel that was closed meanwhile.
            answer.set_exception(failure)

    def close(self) -> None:
        self._messages.cancel()
        self.channel.close()


class LabelReader:
    """Goes once through a version's rows. If its server fails, it goes on at any replica."""

    def __init__(self, replicas: Replicas, request: Message) -> None:
        self._replicas = replicas
        self._request = request
        self._call: _Call | None = None
        self._next_message()
        assert self._call is not None
        self._header: Message = self._call.header
        # The last stands for the label -1.
        self._names: NDArray[Any] = np.array([*self._call.class_names, None], object)
        request.snapshot = self._header.snapshot
        self._wants_names: bool = request.class_names
        request.class_names = False
        if self._wants_names and len(self._names) == 1:
            self._close()
            raise ConfigError(
                f"the server knows no names for the classes of {request.version!r}; its config "
                f"needs a pipeline that mixes {request.dataset!r} with a dataset that names them"
            )

    def whole(self) -> Columns:
        whole = {
            name: np.empty((self._header.num_rows, *none.shape[1:]), none.dtype)
            for name, none in self._columns(b"").items()
        }
        start = 0
        for piece in self._views():
            for name, values in piece.items():
                whole[name][start : start + len(values)] = values
            start += len(piece["index"])
        return whole

    def pieces(self) -> Iterator[Columns]:
        for piece in self._views():
            yield {name: np.require(values, requirements="W") for name, values in piece.items()}

    def _views(self) -> Iterator[Columns]:
        try:
            while self._request.start < self._header.num_rows:
                piece = self._columns(self._next_message())
                self._request.start += len(piece["index"])
                if len(piece["index"]):
                    yield piece
        finally:
            self._close()

    def _columns(self, message: bytes) -> Columns:
        piece = _Piece.FromString(message)
        columns: Columns = {}
        for name in self._header.columns:
            if name == "key":
                columns[name] = np.array(piece.key[:], object)
                continue
            if name in ("mask", "pixel_confidence"):
                columns[name] = mask_column(
                    name, _schema.ReadLabelsResponse.FromString(message).masks
                )
                continue
            values: NDArray[Any] = np.frombuffer(getattr(piece, name), _DTYPES[name])
            if name in (*_OUTPUTS, "box"):
                values = values.reshape(-1, 4 if name == "box" else self._header.output_size)
            columns[name] = values
            if name == "label" and self._wants_names:
                columns["class_name"] = self._names[values]
        return columns

    def _next_message(self) -> bytes:
        if self._call is not None:
            self._replicas.favourite = self._call.replica
        # A second replica would take as long to open the version, or to find the keys.
        return HedgedCall(self._replicas, self._send, patience=math.inf).first_answer()

    def _send(self, replica: Replica) -> Attempt:
        if self._call is None or self._call.replica is not replica or not self._call.is_usable():
            self._close()
            self._call = _Call(self._replicas, replica, self._request)
        call = self._call

        def end(answered: bool) -> None:
            if not answered:
                self._close()

        return Attempt(call.ask(), HealthCheck(call.channel, _PIECE_BYTES), end)

    def _close(self) -> None:
        if self._call is not None:
            self._call.close()
            self._call = None
