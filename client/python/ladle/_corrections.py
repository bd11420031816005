"""Sends a person's corrections and exclusions to the server."""

import math
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ladle import _schema
from ladle._addresses import Replica
from ladle._errors import ConfigError
from ladle._fan_out import Attempt, HedgedCall
from ladle._health import HealthCheck
from ladle._replicas import Replicas
from ladle._schema import Message

# Each record's class by its key, as a dict or a pandas Series, or else the path of a CSV file.
Corrections = Mapping[str, int | str] | str | os.PathLike[str]

_REQUEST_BYTES = 1 << 20


def write_corrections(
    replicas: Replicas, opening: Message, labels: Corrections | None, exclude: Iterable[str]
) -> dict[str, Any]:
    """`opening` names the dataset, the version and its base."""
    # With the names last, a stream that breaks off cannot publish a part.
    requests = [*_requests(labels, exclude), opening.SerializeToString()]

    def send(replica: Replica) -> Attempt:
        channel = replicas.connect(replica)
        method = channel.stream_unary("/ladle.v1.LabelStore/WriteCorrections")
        check = HealthCheck(channel, sum(map(len, requests)))
        return Attempt(method.future(iter(requests)), check, lambda _: channel.close())

    # The server may have to read every record's name, which a second replica would only do again.
    answer = HedgedCall(replicas, send, patience=math.inf).first_answer()
    return _schema.as_dict(_schema.WriteCorrectionsResponse.FromString(answer).version)


def _requests(labels: Corrections | None, exclude: Iterable[str]) -> Iterator[bytes]:
    if isinstance(exclude, str | bytes | os.PathLike):
        raise ConfigError(f"exclude is {exclude!r}; it must be a list of keys")
    corrections = [_correction(key, exclude=True) for key in exclude]
    if isinstance(labels, str | os.PathLike):
        yield from _table_requests(Path(labels))
    elif labels is not None:
        if not hasattr(labels, "items"):
            raise ConfigError("labels must be a dict of each key's class, or the path of a CSV")
        corrections += [_correction(key, **_verdict(key, label)) for key, label in labels.items()]
    # Messages merge when they are joined.
    joined = bytearray()
    for correction in corrections:
        joined += correction
        if len(joined) >= _REQUEST_BYTES:
            yield bytes(joined)
            joined.clear()
    yield bytes(joined)


def _table_requests(path: Path) -> Iterator[bytes]:
    name = os.fsencode(path).decode(errors="replace")
    yield _schema.WriteCorrectionsRequest(table_name=name).SerializeToString()
    # Latin-1 leaves every byte as it is, while text mode takes any system's line ends.
    with path.open(encoding="latin-1") as file:
        while part := file.read(_REQUEST_BYTES).encode("latin-1"):
            yield _schema.WriteCorrectionsRequest(table=[part]).SerializeToString()


def _correction(key: object, **verdict: object) -> bytes:
    if not isinstance(key, str | os.PathLike):
        raise ConfigError(
            f"{key!r} is no key; records go by the text in the `key` column of read_labels, "
            "since an index changes as the dataset does"
        )
    text = os.fsencode(key).decode(errors="replace")
    request = _schema.WriteCorrectionsRequest(corrections=[{"key": text, **verdict}])
    return bytes(request.SerializeToString())


def _verdict(key: object, label: Any) -> dict[str, object]:
    if isinstance(label, str):
        return {"class_name": label}
    try:
        number = operator.index(label)
    except TypeError:
        number = -1
    if not 0 <= number < 1 << 63:
        raise ConfigError(
            f"the class of {key!r} is {label!r}; it must be a name or a number from 0, and "
            "records to drop go in `exclude`"
        )
    return {"label": number}
