"""Batches as a `tf.data.Dataset`.

model.fit(ladle.tensorflow.Loader(address, "train").dataset, steps_per_epoch=5000, epochs=90)
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ladle import _keras, _tf_distribute
from ladle._adapter import Adapter, Fields, Place, drops_padding
from ladle._client import description_as_dict
from ladle._collector import unless_collector_is_stuck
from ladle._config import Pipeline
from ladle._errors import ConfigError
from ladle._keras_backup import BackedUpStates
from ladle._schema import Message
from ladle._tensors import Form
from ladle._timeline import first_step

__all__ = ["Loader"]

Function = Callable[..., Any]
Specs = dict[str, tf.TensorSpec]


def _call(method: Function, arguments: list[tf.Tensor], dtypes: Any) -> Any:
    def call(*values: Any) -> Any:
        return unless_collector_is_stuck(lambda: method(*values))

    return tf.numpy_function(call, arguments, dtypes)


def _prepare(fields: Fields, batch: dict[str, Any]) -> dict[str, Any]:
    batch = {
        name: np.char.encode(each, "utf-8", "surrogateescape") if each.dtype.kind == "U" else each
        for name, each in batch.items()
    }
    # Keras reads a triple as inputs, labels and weights, and fails on class -1 whatever its weight.
    if fields is not None and len(fields) == 3 and fields[1] == "label":
        label, weight = batch["label"], batch[fields[2]]
        if label.ndim == weight.ndim == 1:
            batch["label"] = np.where(weight == 0, label.clip(min=0), label)
    return batch


def _widened(specs: Specs, later: Specs, step: int) -> Specs:
    """Specs that also fit the batches after a switch."""
    for name in sorted(specs.keys() | later.keys()):
        was, now = (each[name].dtype.name if name in each else "absent" for each in (specs, later))
        if was != now:
            raise ConfigError(
                f"tf.data needs the same fields and types throughout, but {name!r} is {was} before "
                f"step {step} and {now} from there: end this dataset at that step, then switch and "
                "take loader.dataset again. Mixup with prob: 0 is off, and keeps the labels' type"
            )
    return {
        name: spec.most_specific_common_supertype([later[name]]) for name, spec in specs.items()
    }


def _check_padding_is_ignored(fields: Fields, batch: dict[str, Any]) -> None:
    has_padding = fields is not None and fields[2:] == ("valid",) and not batch["valid"].all()
    if has_padding and _keras.is_evaluating_without_weights():
        raise ConfigError(
            "Keras would count the padding rows, as it gives sample weights only to "
            "weighted_metrics: leave 'valid' out of fields, or compile with weighted_metrics in "
            "place of metrics"
        )


class Loader(Adapter):
    """Gives `dataset`, and keeps its position. One iterator may read at a time.

    Args:
        address: As for `ladle.Loader`.
        pipeline: Likewise.
        fields: Each element is a tuple of these fields, or with None a dict of all. Unless `valid`
            is among them, an evaluation's padding rows are left out.
        options: The others of `ladle.Loader`. By default `rank` and `world_size` are those that
            tf.distribute needs. Launched processes without a strategy take `rank="auto"`.
    """

    def __init__(
        self,
        address: str | Sequence[str],
        pipeline: Pipeline,
        *,
        fields: Sequence[str] | None = ("image", "label"),
        **options: Any,
    ) -> None:
        super().__init__(address, pipeline, fields, None, options)
        # TensorFlow reads in threads of its own.
        self._lock = threading.RLock()
        self._newest_iterator = 0
        # The step after the last that was trained on, if `callback` counts them.
        self._trained_until: int | None = None
        # The specs of a dataset, and the description whose batches were last found to fit them.
        self._fitting: tuple[Specs | None, Message | None] = (None, None)

    @property
    def dataset(self) -> tf.data.Dataset:
        """In training each iterator goes on from the last; in an evaluation it is a whole pass."""
        self._found = _tf_distribute.place_of_dataset() or self._found
        self._check_place()
        by_name, rows = self._specs_to_come()
        specs = self._arranged(by_name)
        flat_specs = tf.nest.flatten(specs)
        as_written: Callable[[Function], Function] = tf.autograph.experimental.do_not_convert

        # Unlike from_generator, numpy_function takes the arrays without copying them.
        @as_written
        def read(iterator: tf.Tensor) -> Any:
            tensors = _call(
                functools.partial(self._read, by_name), [iterator], [s.dtype for s in flat_specs]
            )
            shaped = map(tf.ensure_shape, tf.nest.flatten(tensors), (s.shape for s in flat_specs))
            return tf.nest.pack_sequence_as(specs, list(shaped))

        @as_written
        def has_more(_: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(_call(self._has_more, [], tf.bool), ())

        @as_written
        def batches(_: tf.Tensor) -> tf.data.Dataset:
            iterator = _call(self._begin_iterator, [], tf.int64)
            steps = tf.data.Dataset.from_tensors(iterator).repeat()
            return (steps if self.num_steps is None else steps.take_while(has_more)).map(read)

        dataset = tf.data.Dataset.range(1).flat_map(batches)
        if self._loader._is_evaluation or self.num_steps is None:
            steps = tf.data.INFINITE_CARDINALITY if self.num_steps is None else len(self)
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
        options = tf.data.Options()
        # Batches are prefetched already, and those would be lost with each iterator.
        options.experimental_optimization.inject_prefetch = False
        if self._opened_for[1] > 1:
            options.experimental_distribute.auto_shard_policy = (
                tf.data.experimental.AutoShardPolicy.OFF
            )
        dataset = dataset.with_options(options)
        _tf_distribute.register(dataset, _tf_distribute.Share(*self._opened_for, rows))
        return dataset

    def callback(
        self, *, allow_changes: bool = False, allow_renumbered_classes: bool = False
    ) -> Any:
        """For `model.fit`, before the callbacks that save: counts the batches trained on.

        `state_dict` then gives that position, and each new iterator starts there, however far Keras
        or tf.data have read ahead. Beside a `BackupAndRestore`, the position is saved and restored
        with the weights; the arguments are then those of `load_state_dict`.
        """
        if self._trained_until is None:
            self._trained_until = self.step
        return _Callback(
            self, allow_changes=allow_changes, allow_renumbered_classes=allow_renumbered_classes
        )

    def switch(self, **change: Any) -> None:
        """As `ladle.Loader.switch`. It needs a `step` wherever tf.data may have read ahead."""
        with self._lock:
            if change.get("step") is None and self._started and self._trained_until != self.step:
                raise ConfigError(
                    "tf.data may have read ahead of the trainer, by another amount on each worker: "
                    f"give switch a step, from {self.step} on, that is the same for all"
                )
            super().switch(**change)

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """The position before `step`, or by default after the batches that `callback` counted."""
        step = self._trained_until if step is None else step
        with self._lock:
            if step is None and self._started:
                raise ConfigError(
                    "tf.data may have read ahead of the trainer: give model.fit this loader's "
                    "callback(), or give state_dict the step of the next batch to train on"
                )
            return super().state_dict(step)

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> None:
        """As `ladle.Loader.load_state_dict`."""
        with self._lock:
            super().load_state_dict(
                state,
                allow_changes=allow_changes,
                allow_renumbered_classes=allow_renumbered_classes,
            )
            if self._trained_until is not None:
                self._trained_until = self.step

    def close(self) -> None:
        """Frees the stream and the prefetched batches. Iterating again opens a new stream."""
        with self._lock:
            super().close()

    def _begin_iterator(self) -> np.int64:
        with self._lock:
            start = 0 if self._loader._is_evaluation else self._trained_until
            if start is not None and start != self.step:
                self._loader._go_back_to(start)
            iter(self)
            self._newest_iterator += 1
            return np.int64(self._newest_iterator)

    def _has_more(self) -> bool:
        with self._lock:
            # Meeting the end frees the stream.
            return self.step < (self.num_steps or 0) or next(self, None) is not None

    def _read(self, specs: Specs, iterator: int) -> Any:
        with self._lock:
            if iterator != self._newest_iterator:
                raise ConfigError("a newer iterator reads this loader; give each its own")
            description = self._loader._description
            if self._fitting[0] is not specs or self._fitting[1] is not description:
                if _widened(specs, self._specs(description), self.step) != specs:
                    raise ConfigError(
                        f"step {self.step} has other shapes than this dataset was made for: make "
                        "the switches, or load the state, before taking loader.dataset"
                    )
                self._fitting = specs, description
            return tf.nest.flatten(next(self))

    def _specs_to_come(self) -> tuple[Specs, int | None]:
        """Those that fit all the batches still to be trained on, and the rows if they all agree."""
        step = self.step if self._trained_until is None else self._trained_until
        # Of several that begin at one step, the last serves it.
        by_step = {max(first_step(d), step): d for d in self._loader._timeline}
        specs = self._specs(next(iter(by_step.values())))
        for first, description in by_step.items():
            specs = _widened(specs, self._specs(description), first)
        rows, *others = {
            description.plan.pipeline.global_batch_size for description in by_step.values()
        }
        return specs, None if others else rows // self._opened_for[1]

    def _specs(self, description: Message) -> Specs:
        fields = description_as_dict(description)["fields"]
        rows_vary = self._loader._is_evaluation and drops_padding(self._fields)
        specs = {}
        for name in self._fields or fields:
            dtype, shape = fields[name]["dtype"], fields[name]["shape"]
            if dtype == "unspecified":
                raise ConfigError(f"tf.data needs one type for {name!r}, but it is left to chance")
            extents = [None if n < 0 or (rows_vary and i == 0) else n for i, n in enumerate(shape)]
            specs[name] = tf.TensorSpec(extents or None, tf.as_dtype(dtype))
        return specs

    def _find_rank(self) -> None:
        """`dataset` finds it, as asking starts TensorFlow, which a strategy must come before."""

    def _presume_place(self) -> Place:
        # A strategy that is made later takes whole batches, whatever the launcher.
        return super()._presume_place() if self._rank == "auto" else (0, 1)

    def _form(self) -> Form:
        return Form()

    def _convert(self, batch: dict[str, Any]) -> Any:
        _check_padding_is_ignored(self._fields, batch)
        return self._arranged(_prepare(self._fields, batch))

    def _arranged(self, batch: dict[str, Any]) -> Any:
        return batch if self._fields is None else tuple(batch[name] for name in self._fields)


class _Callback(tf.keras.callbacks.Callback):  # type: ignore[misc]
    """Counts one loader's batches. All those of one `fit` share a file in its backup, in order."""

    def __init__(self, loader: Loader, **consent: bool) -> None:
        super().__init__()
        self._loader = loader
        self._consent = consent
        self._began = 0
        self._peers: list[_Callback] = []
        self._backed_up: BackedUpStates | None = None
        self._may_restore = False

    def on_train_begin(self, logs: object = None) -> None:
        callbacks = _keras.callbacks_beside(self)
        backup = _keras.backup_among(callbacks)
        self._backed_up, self._may_restore = None, True
        if backup is None:
            return
        if backup.save_freq != "epoch" and callbacks.index(backup) < callbacks.index(self):
            raise ConfigError(
                "give fit the loader's callback() before BackupAndRestore, which would otherwise "
                "save each batch before it is counted"
            )
        self._peers = [each for each in callbacks if isinstance(each, _Callback)]
        self._backed_up = BackedUpStates(backup)
        self._backed_up.save_with_weights(lambda: [p._loader.state_dict() for p in self._peers])

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        # By the first epoch the weights have been restored, whatever the callbacks' order.
        if self._may_restore and self._backed_up and (states := self._backed_up.load()):
            if len(states) != len(self._peers):
                raise ConfigError(
                    f"the backup has the positions of {len(states)} loaders, but fit was given the "
                    f"callbacks of {len(self._peers)}"
                )
            self._loader.load_state_dict(states[self._peers.index(self)], **self._consent)
        self._may_restore = False
        self._began = self._loader._trained_until or 0

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        # With steps_per_execution, the last call counts batches past the stream's end.
        self._loader._trained_until = min(self._began + batch + 1, self._loader.step)

    def on_train_end(self, logs: object = None) -> None:
        if self._backed_up is not None:
            self._backed_up.stop_saving()
