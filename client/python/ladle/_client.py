"""The calls that ask a server about its pipelines."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import json_format

from ladle import _describe, _schema
from ladle._config import Pipeline, config_text
from ladle._corrections import Corrections, write_corrections
from ladle._credentials import Credentials
from ladle._errors import ConfigError, DataError, NotFoundError
from ladle._fan_out import HedgedCall, unary
from ladle._labels import LabelWriter, make_opening
from ladle._launcher import Rank, place_of_process
from ladle._read_labels import Columns, LabelReader
from ladle._replicas import DEFAULT_STALL_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS, Replicas
from ladle._schema import Message

_LISTING_PATIENCE_SECONDS = 1.0


def describe_request(
    pipeline: Pipeline, overrides: Mapping[str, Any] | None, rank: int, world_size: int
) -> Message:
    if world_size < 1:
        raise ConfigError(f"world_size is {world_size}; it must be at least 1")
    name, fields = (pipeline, {}) if isinstance(pipeline, str) else ("", dict(pipeline))
    fields.update(overrides or {})
    return _schema.DescribePipelineRequest(
        pipeline=name, overrides=config_text(fields), rank=rank, world_size=world_size
    )


def description_as_dict(description: Message) -> dict[str, Any]:
    fields = {
        tensor.name: {"dtype": _schema.DTYPE_NAMES[tensor.dtype], "shape": tuple(tensor.shape)}
        for tensor in description.tensors
    }
    return {
        "pipeline": json_format.MessageToDict(
            description.plan.pipeline, preserving_proto_field_name=True
        ),
        "sources": [_schema.as_dict(source) for source in description.sources],
        "fields": fields,
        "classes": list(description.classes) or None,
        "num_classes": description.num_classes or None,
        "advice": list(description.advice),
        "batch_bytes": description.batch_bytes,
        "compact_batch_bytes": description.compact_batch_bytes,
        "num_steps": description.num_steps if description.HasField("num_steps") else None,
    }


class Client:
    """Asks a server, or the first of several that answers, what it serves."""

    def __init__(
        self,
        address: str | Sequence[str],
        *,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        stall_timeout: float = DEFAULT_STALL_TIMEOUT_SECONDS,
        credentials: Credentials | None = None,
    ) -> None:
        self._address = address  # That of a private server keeps it alive.
        self._replicas = Replicas(address, timeout, credentials, stall_timeout)

    def __repr__(self) -> str:
        return f"<ladle.Client of {self._replicas}>"

    def pipelines(self) -> list[str]:
        request = _schema.ListPipelinesRequest()
        answer = _describe.first_answer(self._replicas, "ListPipelines", request)
        listing = _schema.ListPipelinesResponse.FromString(answer)
        return [entry.name for entry in listing.pipelines]

    def describe(
        self,
        pipeline: Pipeline,
        *,
        overrides: Mapping[str, Any] | None = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> dict[str, Any]:
        """The resolved pipeline, its sources' sizes and row counts, its fields and classes."""
        request = describe_request(pipeline, overrides, rank, world_size)
        answer = _describe.first_answer(self._replicas, "DescribePipeline", request)
        return description_as_dict(_schema.PipelineDescription.FromString(answer))

    def write_labels(
        self,
        dataset: str,
        version: str,
        rank: Rank = None,
        world_size: int | None = None,
        *,
        num_classes: int | None = None,
        top_k: int | None = None,
        keep_first: bool = False,
        base: str | None = None,
    ) -> LabelWriter:
        """Opens one rank's part of a label version, or goes on with it.

        It takes bare indices. For a loader's batches, `Loader.write_labels` is safer.

        Args:
            dataset: A dataset with a `labels_dir`.
            version: Its name: letters, digits, ".", "_" and "-".
            rank: This teacher's number, from 0, or "auto" for the launcher's rank and world size.
                One of several processes must give it.
            world_size: The version appears once this many ranks have closed their parts.
            num_classes: By default that of the config's pipelines on this dataset, and failing
                that the length of a row of dense probabilities.
            top_k: Keeps only this many classes of each record. By default all that are added.
            keep_first: Passes over records that were scored before, rather than refusing other
                probabilities for them. For restarting a teacher that is not deterministic.
            base: A published version that supplies the records which this one does not score.
        """
        rank, world_size = place_of_process(rank, world_size)
        opening = make_opening(
            dataset=dataset,
            version=version,
            rank=rank,
            world_size=world_size,
            num_classes=num_classes,
            top_k=top_k,
            keep_first=keep_first,
            base=base,
        )
        return LabelWriter(self._replicas, opening)

    def read_labels(
        self,
        dataset: str,
        version: str,
        *,
        keys: bool = True,
        class_names: bool = False,
        probabilities: bool = False,
        unscored: bool = False,
    ) -> Columns:
        """A version's rows as a dict of arrays: `index`, `key`, `label` and `confidence`.

        A version of boxes has a row for each box, and `box`: its left, top, right and bottom.
        One of masks adds `mask`, an array for each record, and with `probabilities` also
        `pixel_confidence`.

        Args:
            dataset: A dataset with a `labels_dir`.
            version: A published version.
            keys: False leaves `key` out, which spares reading records that hold their own names.
            class_names: Adds `class_name`.
            probabilities: Adds `probabilities`, `[rows, k]`, and for a top-k version `classes`.
            unscored: Adds a row for each record without a label, with label -1 and confidence NaN.
        """
        return self._reader(dataset, version, keys, class_names, probabilities, unscored).whole()

    def iter_labels(
        self,
        dataset: str,
        version: str,
        *,
        keys: bool = True,
        class_names: bool = False,
        probabilities: bool = False,
        unscored: bool = False,
    ) -> Iterator[Columns]:
        """The columns of `read_labels` in pieces of about 1 MiB, for a version of any size."""
        return self._reader(dataset, version, keys, class_names, probabilities, unscored).pieces()

    def _reader(
        self,
        dataset: str,
        version: str,
        keys: bool,
        names: bool,
        probabilities: bool,
        unscored: bool,
    ) -> LabelReader:
        request = _schema.ReadLabelsRequest(
            dataset=dataset,
            version=version,
            omit_keys=not keys,
            class_names=names,
            probabilities=probabilities,
            unscored=unscored,
        )
        return LabelReader(self._replicas, request)

    def correct_labels(
        self,
        dataset: str,
        version: str,
        labels: Corrections | None = None,
        *,
        exclude: Iterable[str] = (),
        base: str | None = None,
    ) -> dict[str, Any]:
        """Publishes corrections and exclusions as a version, and returns its `list_labels` entry.

        Args:
            dataset: A dataset with a `labels_dir`.
            version: Its name, for a source's `corrections`, or with a `base` also its `version`.
            labels: The right class, by name or number, for each record's key. Or the path of a CSV
                file with the columns `key` and `correction`.
            exclude: The keys of records that are never to be selected.
            base: A teacher's version that supplies all other labels, or earlier corrections.
        """
        opening = _schema.WriteCorrectionsRequest(dataset=dataset, version=version, base=base)
        return write_corrections(self._replicas, opening, labels, exclude)

    def list_labels(self, dataset: str) -> list[dict[str, Any]]:
        """The dataset's label versions, published or not, sorted by name."""
        request = _schema.ListLabelVersionsRequest(dataset=dataset)
        send = unary(self._replicas, "LabelStore/ListLabelVersions", request)
        answer = HedgedCall(self._replicas, send, _LISTING_PATIENCE_SECONDS).first_answer()
        listing = _schema.ListLabelVersionsResponse.FromString(answer)
        return [_schema.as_dict(version) for version in listing.versions]

    def wait_for_labels(self, dataset: str, version: str, timeout: float = 3600) -> dict[str, Any]:
        """Returns the version's entry in `list_labels` once every rank has closed its part."""
        start = time.monotonic()
        while True:
            found = [info for info in self.list_labels(dataset) if info["version"] == version]
            if found and found[0]["error"]:
                raise DataError(f"label version {version!r}: {found[0]['error']}")
            if found and found[0]["published"]:
                return found[0]
            waited = time.monotonic() - start
            if waited >= timeout:
                state = f"open ranks: {found[0]['open_ranks']}" if found else "no rank has begun"
                raise NotFoundError(
                    f"label version {version!r} is not published after {timeout:g} s; {state}"
                )
            time.sleep(min(0.05 + waited / 10, 5, timeout - waited))

    def delete_labels(self, dataset: str, version: str) -> None:
        """Removes a version, or all that has been written of one. No run can resume on it after."""
        request = _schema.DeleteLabelVersionRequest(dataset=dataset, version=version)
        send = unary(self._replicas, "LabelStore/DeleteLabelVersion", request)
        # A slow replica that was overtaken could go on to delete the version's successor.
        HedgedCall(self._replicas, send, patience=math.inf).first_answer()
