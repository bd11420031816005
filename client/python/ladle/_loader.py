"""The iterator that trainers use."""

import os
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ladle import _describe, _schema, _show
from ladle._client import Client, describe_request, description_as_dict
from ladle._config import Pipeline, config_text
from ladle._credentials import Credentials
from ladle._deliveries import Deliveries
from ladle._errors import ConfigError, MismatchError
from ladle._failures import log
from ladle._forks import check_not_forked
from ladle._labels import MAX_HELD_ADDS, flush_writers, make_opening, note_batch_read
from ladle._launcher import Rank, place_of_process
from ladle._prefetch import Prefetcher
from ladle._replicas import DEFAULT_STALL_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS
from ladle._schema import Message
from ladle._scoring import BatchWriter, scored_dataset
from ladle._state import checked_step, read_state, write_state
from ladle._tensors import Batch, Form
from ladle._timeline import Timeline, first_step

_PREFETCH_BYTES = 128 << 20
_FEWEST_PREFETCHED = 3
_MOST_PREFETCHED = 64


class Loader:
    """One rank's batches, in order, as dicts of NumPy arrays that the caller owns.

    In training, a `for` loop goes on from the current step. Over an evaluation, each loop is one
    whole pass, except that the first after `start_step` or `load_state_dict` finishes that pass.
    Not thread-safe.

    Args:
        address: "host:port", or a list of them. Every server behind them is read from at once.
        pipeline: A name in the server's config, or a whole pipeline as a dict.
        rank: This trainer's number, from 0, or "auto" for the launcher's rank and world size. One
            of several processes must give it.
        world_size: The number of trainers that share each global batch.
        start_step: The first step to deliver. No step costs more to reach than another.
        overrides: Fields that replace the pipeline's, such as `{"seed": 3}`.
        prefetch: Batches held ahead. By default about 128 MiB of them, and at least 3.
        timeout: Seconds to go on trying when no replica can serve.
        stall_timeout: Seconds to wait for one batch or answer from replicas that answer pings.
        credentials: For TLS and tokens. By default from the environment.
        shared_memory: Takes batches from a server on this machine through shared memory. False,
            or LADLE_SHARED_MEMORY=0 in the environment, has them all sent by gRPC.
    """

    def __init__(
        self,
        address: str | Sequence[str],
        pipeline: Pipeline,
        rank: Rank = None,
        world_size: int | None = None,
        start_step: int = 0,
        *,
        overrides: Mapping[str, Any] | None = None,
        prefetch: int | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        stall_timeout: float = DEFAULT_STALL_TIMEOUT_SECONDS,
        credentials: Credentials | None = None,
        shared_memory: bool = True,
    ) -> None:
        if prefetch is not None and prefetch < 1:
            raise ConfigError(f"prefetch is {prefetch}; it must be at least 1")
        self._client = Client(
            address, timeout=timeout, stall_timeout=stall_timeout, credentials=credentials
        )
        self._replicas = self._client._replicas
        self._request = describe_request(pipeline, overrides, *place_of_process(rank, world_size))
        self._prefetch = prefetch
        self._shared_memory = shared_memory and os.environ.get("LADLE_SHARED_MEMORY") != "0"
        self._form = Form()
        self._step = checked_step(start_step)
        # The step at which the position was last set, and when.
        self._began = self._step, time.monotonic()
        # Since the position was last set: whether a batch was read, and whether the end was met.
        self._started = self._ended = False
        #: Rows of the batches consumed that were replaced or masked under `on_error: skip`.
        self.skipped_rows = 0
        #: The time spent waiting for batches so far.
        self.wait_seconds = 0.0
        self._prefetcher: Prefetcher | None = None
        self._advice_given: set[str] = set()
        # Replicas that disagree are an error only if no saved state settles the matter.
        description, self._dispute = self._describe(resume=None)
        self._timeline = Timeline(description)
        # Kept, so that `loader.classes[label]` in a loop does not copy all the names each time.
        self._classes_of: Message | None = None
        self._classes: list[str] = []
        # A run that begins at a `start_step` may first repeat the switches that came before it.
        self._earliest_switch = 0
        # Those that an adapter's trainer takes, and which no switch may remove.
        self._needed_fields: Sequence[str] = ()
        # A step from which on nothing is prefetched, as its plan is not yet known.
        self._pause_step: int | None = None
        # Kept only once labels are written for them.
        self._deliveries: Deliveries | None = None

    @property
    def step(self) -> int:
        """The step of the next batch."""
        return self._step

    @property
    def num_steps(self) -> int | None:
        """The pipeline's length in steps, or None if it is endless."""
        return self._timeline.num_steps

    @property
    def classes(self) -> list[str] | None:
        """Each class's name, by its label. None if the data has no names, or over 4 MiB of them."""
        if self._classes_of is not self._description:
            self._classes_of, self._classes = self._description, list(self._description.classes)
        return self._classes or None

    @property
    def num_classes(self) -> int | None:
        """As the pipeline states it, or else the number of named classes; None with neither."""
        return self._description.num_classes or None

    def describe(self) -> dict[str, Any]:
        """As `Client.describe`, for this rank."""
        return description_as_dict(self._description)

    def show(self, rows: int = 16, *, path: str | os.PathLike[str] | None = None) -> None:
        """Draws rows of the next batch with their class names, and with normalisation undone.

        The picture goes into the notebook, or into the HTML file `path`; with neither, into a
        temporary file whose name is printed. The loader's position does not change.
        """
        is_over = self.num_steps is not None and self._step >= self.num_steps
        batch = _schema.ExplainRowRequest(
            plan=self._description.plan,
            rank=self._request.rank,
            world_size=self._request.world_size,
            step=first_step(self._description) if is_over else self._step,
        )
        _show.show(self._replicas, self._description, batch, rows, path)

    def __repr__(self) -> str:
        return f"<ladle.Loader: {self._summary()}>"

    def _summary(self) -> str:
        told = self.describe()
        sources = " + ".join(
            f"{each['dataset']} ({each.get('num_filtered_records', each['num_records']):,} records)"
            for each in told["sources"]
        )
        fields = ", ".join(
            f"{name} {each['dtype']}{list(each['shape'])}"
            for name, each in told["fields"].items()
            if name not in ("source", "index", "valid", "confidence") and not name.endswith("_rows")
        )
        return (
            f"{'evaluation' if self._is_evaluation else 'training'} on {sources}"
            + (f", {self.num_classes:,} classes" if self.num_classes else "")
            + f"; {fields}; rank {self._request.rank} of {self._request.world_size}, "
            f"step {self._step}"
        )

    def __iter__(self) -> Iterator[Batch]:
        if self._is_evaluation and (self._started or self._ended):
            self._move_to(0)
        if self._ended:
            raise ConfigError(
                f"all {self.num_steps} steps of this pipeline have been read; to loop over epochs, "
                "leave out num_steps and num_passes and use itertools.islice(loader, steps)"
            )
        # Unlike a generator, this goes on after an exception rather than seeming to have ended.
        return iter(self.__next__, None)

    def __next__(self) -> Batch:
        if self._dispute is not None:
            raise MismatchError(self._dispute)
        if self.num_steps is not None and self._step >= self.num_steps:
            self.close()
            self._ended = True
            raise StopIteration
        check_not_forked()
        began = time.monotonic()
        try:
            batch, skipped_rows = (self._prefetcher or self._start()).take(self._step)
            self._step += 1
        except BaseException:
            # After Ctrl-C the queue's position is uncertain, so the next call opens a new stream.
            self.close()
            raise
        finally:
            self.wait_seconds += time.monotonic() - began
        self._started = True
        self._earliest_switch = self._step
        self.skipped_rows += skipped_rows
        note_batch_read(self._description.plan)
        if self._deliveries is not None:
            place = self._request.rank, self._request.world_size
            self._deliveries.note(self._description, place, batch, batch)
        self._take_over_if_due()
        return batch

    def write_labels(
        self,
        version: str,
        *,
        source: int | str | None = None,
        num_classes: int | None = None,
        top_k: int | None = None,
        keep_first: bool = False,
        base: str | None = None,
    ) -> BatchWriter:
        """Opens this rank's part of a label version for the batches to come, or goes on with it.

        Args:
            version: Its name: letters, digits, ".", "_" and "-".
            source: If the batches show several datasets, the one to label: its name, or its
                position in `sources`.
            num_classes: As for `Client.write_labels`.
            top_k: Likewise.
            keep_first: Likewise.
            base: Likewise. By default the version that the source's `unscored_in` names.
        """
        self._deliveries = self._deliveries or Deliveries()
        options = {"num_classes": num_classes, "top_k": top_k, "keep_first": keep_first}
        return self._open_writer(
            self._deliveries, lambda rows: rows, version, source=source, base=base, **options
        )

    def switch(
        self,
        *,
        labels: str | Mapping[str, Any] | None = None,
        data_ratio: float | None = None,
        step: int | None = None,
        source: int | str | None = None,
        new_pass: bool = False,
        records: int | str | None = None,
        overrides: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> None:
        """Changes the pipeline from a step on. Every rank must make the same call.

        Args:
            labels: A published label version, or fields that replace those of the source's
                `labels`. If that changes them, the source starts a new pass. A version that was
                written after the dataset grew or shrank brings the records that it had then.
            data_ratio: Its new ratio. Every source goes on with its pass.
            step: The first step with the change. By default that of the next batch.
            source: Whose labels, ratio, pass and records these are: its position in `sources`, or
                its dataset. By default the pool.
            new_pass: Has the source start a pass in a new order, as new labels do.
            records: How many records the source's dataset has, now that it has changed and the
                servers have reloaded; or their hash. The source starts a pass through those.
            overrides: Fields that replace the pipeline's, such as `transforms` and
                `global_batch_size`. Every source goes on with its pass, so a change to the seed,
                the order or the selection is refused.
            fields: The same, as keywords.
        """
        step = self._step if step is None else checked_step(step)
        if step < self._earliest_switch:
            raise ConfigError(
                f"cannot switch at step {step}: the next batch is step {self._step}; make a "
                "schedule's calls in order, before reading and before load_state_dict()"
            )
        rules = {"version": labels} if isinstance(labels, str) else labels
        change = _schema.Switch(
            step=step,
            source=self._position_of(source),
            labels=config_text(rules or {}),
            data_ratio=data_ratio,
            new_pass=new_pass,
            **{"records_hash" if isinstance(records, str) else "num_records": records},
            overrides=config_text({**(overrides or {}), **fields}),
        )
        # Switches that are due after this one are made again, on top of it.
        later = self._timeline.later
        kept = [each for each in later if first_step(each) <= step]
        changes = [change, *(each.plan.segment.cause for each in later[len(kept) :])]
        for each in changes:
            kept.append(self._switched([self._description, *kept][-1], each))
            if lost := set(self._needed_fields) - {tensor.name for tensor in kept[-1].tensors}:
                raise ConfigError(
                    f"fields: from step {each.step} on, the pipeline would have no {min(lost)!r}"
                )
        self.close()
        self._timeline.later = kept
        self._ended = False
        self._take_over_if_due()

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """The position after the batches consumed so far. JSON-serialisable, and for any rank.

        A trainer that reads ahead gives the `step` of the first batch that it has not trained on.

        Labels that were added for those batches are stored first. While several ranks write labels,
        an evaluation's state is up to 256 steps earlier, where every rank's are sure to be stored.
        """
        if step is None:
            step = 0 if self._is_evaluation and self._ended else self._step
        step = checked_step(step)
        began_step, began_time = self._began
        datasets = [source.dataset for source in self._description.sources]
        if flush_writers(datasets, began_time) and self._is_evaluation and step <= self._step:
            step = min(step, max(began_step, step - MAX_HELD_ADDS))
        plans = [each.plan for each in self._timeline.from_step(step)]
        if not plans or step > self._step:
            raise ConfigError(
                f"there is no state for step {step}: this loader has those from step "
                f"{min(map(first_step, self._timeline))} to step {self._step}"
            )
        return write_state(step, plans)

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> None:
        """Goes on from a saved position, with any rank and world size.

        Raises MismatchError, naming each difference, if the data or the pipeline has changed. With
        `allow_changes`, goes on at the saved step of the pipeline as it is now. If classes have
        other numbers than they had, that also takes `allow_renumbered_classes`.
        """
        step, plans = read_state(state)
        try:
            described = [
                self._describe(plan, allow_changes, allow_renumbered_classes) for plan in plans
            ]
        except MismatchError as error:
            if allow_changes:
                raise
            remedy = "allow_changes=True goes on at the same step, and may repeat or miss records"
            raise MismatchError(f"{error}; {remedy}") from None
        self._timeline = Timeline(*(description for description, _ in described))
        self._dispute = next((dispute for _, dispute in described if dispute), None)
        self._skip_to(step)

    def close(self) -> None:
        """Frees the stream and the prefetched batches. Iterating again opens a new stream."""
        if self._prefetcher is not None:
            self._prefetcher = None
            self._close_prefetcher()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _is_evaluation(self) -> bool:
        return not self._description.plan.pipeline.is_training

    @property
    def _description(self) -> Message:
        return self._timeline.current

    def _open_writer(
        self,
        deliveries: Deliveries,
        own_rows: Callable[[Any], Any],
        version: str,
        source: int | str | None = None,
        **options: Any,
    ) -> BatchWriter:
        if self._dispute is not None:
            raise MismatchError(self._dispute)
        opening = make_opening(
            dataset=scored_dataset(self._description, source),
            version=version,
            rank=self._request.rank,
            world_size=self._request.world_size,
            plan=self._description.plan,
            **options,
        )
        return BatchWriter(self._client, opening, deliveries, own_rows)

    def _move_to(self, step: int) -> None:
        self.close()
        self._step = self._earliest_switch = step
        self._began = step, time.monotonic()
        self._started = self._ended = False

    def _go_back_to(self, step: int) -> None:
        self._timeline.go_back_to(step)
        began = self._began
        self._move_to(step)
        # The labels of the steps before this one may still have to be stored.
        if step > began[0]:
            self._began = began

    def _skip_to(self, step: int) -> None:
        self._move_to(step)
        self._take_over_if_due()

    def _switched(self, description: Message, change: Message) -> Message:
        request = _schema.SwitchPipelineRequest(
            plan=description.plan,
            change=change,
            rank=self._request.rank,
            world_size=self._request.world_size,
        )
        return _describe.switch(self._replicas, request, self._request)

    def _take_over_if_due(self) -> None:
        if self._timeline.advance_to(self._step):
            self.close()
            self._earliest_switch = max(self._earliest_switch, first_step(self._description))

    def _position_of(self, source: int | str | None) -> int | None:
        if not isinstance(source, str):
            return source
        datasets = [each.dataset for each in self._description.sources]
        if datasets.count(source) != 1:
            raise ConfigError(f"the sources read {datasets}, so {source!r} names no single one")
        return datasets.index(source)

    def _describe(
        self,
        resume: Message | None,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> tuple[Message, str | None]:
        request = _schema.DescribePipelineRequest(
            resume=resume,
            allow_changes=allow_changes,
            allow_renumbered_classes=allow_renumbered_classes,
        )
        request.MergeFrom(self._request)
        return _describe.describe(self._replicas, request)

    def _start(self) -> Prefetcher:
        for advice in self._description.advice:
            if advice not in self._advice_given:
                self._advice_given.add(advice)
                log.warning("%s", advice)
        opening = _schema.StreamBatchesRequest(
            pipeline=self._request.pipeline,
            plan=self._description.plan,
            rank=self._request.rank,
            world_size=self._request.world_size,
            compact=True,
        )
        fitting = _PREFETCH_BYTES // self._description.batch_bytes
        window = self._prefetch or min(max(fitting, _FEWEST_PREFETCHED), _MOST_PREFETCHED)
        if self._shared_memory:
            opening.shared_memory.finished_batches = window if self._form.finish else 0
        ends = (self.num_steps, self._pause_step, *map(first_step, self._timeline.later))
        end = min((each for each in ends if each is not None), default=None)
        self._prefetcher = Prefetcher(
            self._replicas,
            opening,
            self._step,
            end,
            window,
            self._form,
            self._description.compact_batch_bytes,
            self._description.stretch_steps,
        )
        # Also runs if the loader is dropped without being closed.
        self._close_prefetcher = weakref.finalize(self, self._prefetcher.close)
        return self._prefetcher
