"""What the adapters for PyTorch, TensorFlow and JAX share."""

import abc
import contextlib
import copy
import inspect
import math
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

from ladle import _keras
from ladle._config import Pipeline, plain_copy
from ladle._deliveries import Deliveries
from ladle._epochs import Epochs
from ladle._errors import ConfigError
from ladle._launcher import Rank, place_of_process
from ladle._loader import Loader
from ladle._padding import UnpaddedReader
from ladle._schema import Message
from ladle._scoring import BatchWriter
from ladle._tensors import Form

StepsPerEpoch = int | Literal["pass"] | None
Fields = tuple[str, ...] | None
Place = tuple[int, int]
SomeAdapter = TypeVar("SomeAdapter", bound="Adapter")


def drops_padding(fields: Fields) -> bool:
    """Without `valid`, a trainer could not tell padding from records."""
    return fields is not None and "valid" not in fields


class Adapter(abc.ABC):
    """A `ladle.Loader` that gives a framework's arrays, in epochs.

    An adapter may be made, and asked about, before its framework has a rank or a device. So it is
    in one of three states:

    - Unopened, until its first use.
    - Opened, for the rank that was given, or else the framework's, or else a presumed one.
    - Reading, from the first batch on. A presumed rank has then been checked, and the form chosen.

    If the rank changes, a new loader is opened at the old one's position.
    """

    # If the batch that is being read ends a pass: its rows, and how many of them belong to that.
    _cut: tuple[int, int] | None = None

    def __init__(
        self,
        address: str | Sequence[str],
        pipeline: Pipeline,
        fields: Sequence[str] | None,
        steps_per_epoch: StepsPerEpoch,
        options: Mapping[str, Any],
    ) -> None:
        self._rank: Rank = options.get("rank")
        self._world_size: int | None = options.get("world_size")
        if self._rank != "auto" and (self._rank is None) != (self._world_size is None):
            raise ConfigError('give both rank and world_size, or rank="auto", or neither')
        self._given: Place | None = None
        if self._rank not in (None, "auto"):
            self._given = place_of_process(self._rank, self._world_size)
        # The framework's last, which still holds once its process group has been destroyed.
        self._found: Place | None = None
        if (
            steps_per_epoch is not None
            and steps_per_epoch != "pass"
            and (isinstance(steps_per_epoch, str) or operator.index(steps_per_epoch) < 1)
        ):
            raise ConfigError(f"steps_per_epoch is {steps_per_epoch!r}; give at least 1, or 'pass'")
        self._arguments = inspect.signature(Loader).bind(address, pipeline, **options).arguments
        # Copies, as the caller may change these for another loader before this one connects.
        for name in ("pipeline", "overrides"):
            if isinstance(given := self._arguments.get(name), Mapping):
                self._arguments[name] = plain_copy(given)
        self._fields = (fields,) if isinstance(fields, str) else tuple(fields or ()) or None
        self._epochs = None if steps_per_epoch is None else Epochs(steps_per_epoch)
        self._opened: Loader | None = None
        self._opened_for = (0, 1)
        self._is_reading = False
        self._unpadded: UnpaddedReader | None = None
        # What a loader in another process had reached, if this is a copy.
        self._inherited: dict[str, Any] | None = None
        # The description that was last checked, and how many switches have been made.
        self._checked: Message | None = None
        self._switches = 0
        # Whether a batch was read since the position was last set.
        self._started = False
        # Whether the trainer has ever said where to begin.
        self._was_positioned = "start_step" in options
        # Kept only once labels are written for them.
        self._deliveries: Deliveries | None = None

    @abc.abstractmethod
    def _find_rank(self) -> Place | None:
        """The framework's rank and world size, if it has any now."""

    @abc.abstractmethod
    def _form(self) -> Form:
        """Asked for at the first read, by when the framework has chosen its devices.

        It must not refer to this object, which the receiving threads would then keep alive.
        """

    @abc.abstractmethod
    def _convert(self, batch: dict[str, Any]) -> Any:
        """The last stage, in the trainer's thread. The batch has only the fields asked for."""

    def _own_rows_of(self, outputs: Any) -> Any:
        """This rank's rows of what a model has made of a batch."""
        return outputs

    def _check_process(self) -> None:  # noqa: B027
        """Raises an error in a process that must not read."""

    def _check(self, loader: Loader) -> None:
        """Called on opening, and before the first batch of each description."""
        known = loader.describe()["fields"]
        for name in self._fields or ():
            if name not in known:
                raise ConfigError(f"fields: the pipeline has no {name!r}, only {', '.join(known)}")
        if self._epochs is not None and loader._is_evaluation:
            raise ConfigError("an evaluation takes no steps_per_epoch: each loop is one pass")

    def _presume_place(self) -> Place:
        """Serves until the framework has a rank, so that a length asked for early is right."""
        with contextlib.suppress(ConfigError):
            return place_of_process("auto", None)
        return 0, 1

    def _check_presumed_place(self) -> None:
        """Raises an error if this is one of several processes, unless the rank is "auto"."""
        place_of_process(self._rank, self._world_size)

    def _place(self) -> Place:
        if self._given is not None:
            return self._given
        self._found = self._find_rank() or self._found
        return self._found or (self._opened_for if self._is_reading else self._presume_place())

    def _check_place(self) -> None:
        if self._given is None and self._found is None:
            self._check_presumed_place()

    def _unpadded_reader(self, loader: Loader, world_size: int) -> UnpaddedReader | None:
        if self._fields is not None and loader._is_evaluation and drops_padding(self._fields):
            return UnpaddedReader(loader, self._fields, world_size)
        return None

    def _open(self, place: Place, state: Mapping[str, Any] | None) -> Loader:
        loader = Loader(**{**self._arguments, "rank": place[0], "world_size": place[1]})
        if state:
            loader.load_state_dict(state)
        return loader

    @property
    def _loader(self) -> Loader:
        self._check_process()
        place = self._place()
        if self._opened is not None and place == self._opened_for:
            return self._opened
        old = self._opened
        loader = self._open(place, self._inherited if old is None else old.state_dict())
        self._check(loader)
        loader._needed_fields = self._fields or ()
        self._unpadded = self._unpadded_reader(loader, place[1])
        if old is not None:
            old.close()
            loader.wait_seconds, loader.skipped_rows = old.wait_seconds, old.skipped_rows
        self._opened, self._opened_for, self._is_reading = loader, place, False
        self._follow(loader)
        return loader

    def _follow(self, loader: Loader) -> None:
        if self._epochs is not None:
            self._epochs.follow(list(loader._timeline))

    @property
    def step(self) -> int:
        """The step of the next batch."""
        return self._loader.step

    @property
    def num_steps(self) -> int | None:
        """The pipeline's length in steps, or None if it is endless."""
        return self._loader.num_steps

    @property
    def classes(self) -> list[str] | None:
        """As `ladle.Loader.classes`."""
        return self._loader.classes

    @property
    def num_classes(self) -> int | None:
        """As `ladle.Loader.num_classes`."""
        return self._loader.num_classes

    @property
    def wait_seconds(self) -> float:
        """The time spent waiting for batches so far."""
        return self._loader.wait_seconds

    @property
    def skipped_rows(self) -> int:
        """Rows that were replaced or masked under `on_error: skip`."""
        return self._loader.skipped_rows

    def describe(self) -> dict[str, Any]:
        """As `ladle.Loader.describe`."""
        return self._loader.describe()

    def show(self, rows: int = 16, *, path: str | os.PathLike[str] | None = None) -> None:
        """As `ladle.Loader.show`."""
        self._loader.show(rows, path=path)

    def write_labels(self, version: str, **options: Any) -> BatchWriter:
        """As `ladle.Loader.write_labels`. The batches need no `index` among their fields."""
        inspect.signature(Loader.write_labels).bind(self, version, **options)
        self.describe()  # Some adapters look for their rank only when asked this.
        self._check_place()
        self._deliveries = self._deliveries or Deliveries()
        return self._loader._open_writer(self._deliveries, self._own_rows_of, version, **options)

    def switch(self, **change: Any) -> None:
        """As `ladle.Loader.switch`."""
        loader = self._loader
        loader.switch(**change)
        self._follow(loader)
        self._switches += 1

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """As `ladle.Loader.state_dict`. Every adapter and the plain loader take each other's."""
        state = self._loader.state_dict(step)
        return state if self._epochs is None else state | self._epochs.state(state["step"])

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> None:
        """As `ladle.Loader.load_state_dict`. The next loop finishes the epoch that was saved."""
        loader = self._loader
        loader.load_state_dict(
            state, allow_changes=allow_changes, allow_renumbered_classes=allow_renumbered_classes
        )
        self._unpadded = self._unpadded_reader(loader, self._opened_for[1])
        self._follow(loader)
        if self._epochs is not None:
            self._epochs.load(state)
        self._started, self._was_positioned = False, True

    def close(self) -> None:
        """Frees the stream and the prefetched batches. Iterating again opens a new stream."""
        if self._opened is not None:
            self._opened.close()

    def __enter__(self: SomeAdapter) -> SomeAdapter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        state = self._inherited if self._opened is None else self._opened.state_dict()
        unopened = dict.fromkeys(("_opened", "_unpadded", "_checked", "_deliveries"))
        copied = {"_is_reading": False, "_inherited": state, "_epochs": copy.copy(self._epochs)}
        return {**vars(self), **unopened, **copied}

    def __repr__(self) -> str:
        # A debugger or a log may ask, so this never waits for a server.
        told = "not yet connected" if self._opened is None else self._opened._summary()
        return f"<{type(self).__module__}.{type(self).__name__}: {told}>"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The batches of the whole loop that the next batch belongs to."""
        step = self.step
        epoch = None if self._epochs is None else self._epochs.whole_steps(step)
        steps = [each for each in (epoch, self.num_steps) if each is not None]
        if not steps:
            raise TypeError("an endless pipeline has no length; give steps_per_epoch")
        return min(steps) if self._unpadded is None else self._unpadded.num_batches

    def __next__(self) -> Any:
        loader = self._loader
        if not self._is_reading:
            self._check_place()
            loader._form, self._is_reading = self._form(), True
        if loader._description is not self._checked:
            self._check(loader)
            self._checked = loader._description
        description = loader._description
        received = next(loader) if self._unpadded is None else self._unpadded.read()
        self._started = True
        given = self._convert({name: received[name] for name in self._fields or received})
        if self._deliveries is not None:
            count = None if self._cut is None else self._cut[1]
            self._deliveries.note(description, self._opened_for, received, given, count)
        return given

    def __iter__(self) -> Iterator[Any]:
        loader = self._loader
        if loader._is_evaluation and self._started:
            # A loader that has taken over from another would only finish that one's pass.
            loader._go_back_to(0)
        if not (loader._is_evaluation or self._was_positioned) and _keras.is_in_restored_fit():
            raise ConfigError(
                "Keras's BackupAndRestore has restored the weights, but has no position for this "
                "loader, which would repeat its batches: give fit the callback() of a "
                "ladle.tensorflow.Loader, which keeps the position in the backup; to go on from "
                "this backup, give the loader a start_step or call load_state_dict"
            )
        iter(loader)  # Rewinds an evaluation, and refuses a pipeline that has ended.
        epochs, first = self._epochs, loader.step
        if epochs is not None and self._started:
            epochs.begin_at(first)
        steps = math.inf if epochs is None else epochs.steps_left(first)
        given, switches = 0, self._switches

        def next_in_epoch() -> Any:
            nonlocal steps, given, switches
            if epochs is not None and switches != self._switches:
                steps, switches = epochs.steps_left(first), self._switches
            if given >= steps:
                return None
            batch = next(self)
            given += 1
            return batch

        return iter(next_in_epoch, None)
