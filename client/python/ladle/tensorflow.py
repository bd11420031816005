"""Batches as a `tf.data.Dataset`.

model.fit(ladle.tensorflow.Loader(address, "train").dataset, steps_per_epoch=5000, epochs=90)
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ladle._adapter import Adapter, Fields, drops_padding, select
from ladle._client import Pipeline
from ladle._errors import ConfigError
from ladle._tensors import Form

__all__ = ["Loader"]

Function = Callable[..., Any]


def _prepare(fields: Fields, batch: dict[str, Any]) -> dict[str, Any]:
    batch = {
        name: np.char.encode(each, "utf-8", "surrogateescape") if each.dtype.kind == "U" else each
        for name, each in select(batch, fields).items()
    }
    # Keras reads a triple as inputs, labels and weights, and fails on class -1 whatever its weight.
    if fields is not None and len(fields) == 3 and fields[1] == "label":
        label, weight = batch["label"], batch[fields[2]]
        if label.ndim == weight.ndim == 1:
            batch["label"] = np.where(weight == 0, label.clip(min=0), label)
    return batch


class Loader(Adapter):
    """Gives `dataset`, and keeps its position. One iterator may read at a time.

    Args:
        address: As for `ladle.Loader`.
        pipeline: Likewise.
        fields: Each element is a tuple of these fields, or with None a dict of all. Unless `valid`
            is among them, an evaluation's padding rows are left out.
        options: The others of `ladle.Loader`.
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

    @property
    def dataset(self) -> tf.data.Dataset:
        """In training each iterator goes on from the last; in an evaluation it is a whole pass."""
        specs = self._specs()
        flat_specs = tf.nest.flatten(specs)
        as_written: Callable[[Function], Function] = tf.autograph.experimental.do_not_convert

        # Unlike from_generator, numpy_function takes the arrays without copying them.
        @as_written
        def read(iterator: tf.Tensor) -> Any:
            tensors = tf.numpy_function(self._read, [iterator], [s.dtype for s in flat_specs])
            shaped = map(tf.ensure_shape, tf.nest.flatten(tensors), (s.shape for s in flat_specs))
            return tf.nest.pack_sequence_as(specs, list(shaped))

        @as_written
        def has_more(_: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(tf.numpy_function(self._has_more, [], tf.bool), ())

        @as_written
        def batches(_: tf.Tensor) -> tf.data.Dataset:
            iterator = tf.numpy_function(self._begin_iterator, [], tf.int64)
            steps = tf.data.Dataset.from_tensors(iterator).repeat()
            return (steps if self.num_steps is None else steps.take_while(has_more)).map(read)

        dataset = tf.data.Dataset.range(1).flat_map(batches)
        if self._loader._is_evaluation or self.num_steps is None:
            steps = tf.data.INFINITE_CARDINALITY if self.num_steps is None else self.num_steps
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
        options = tf.data.Options()
        # Batches are prefetched already, and those would be lost with each iterator.
        options.experimental_optimization.inject_prefetch = False
        if self._opened_for[1] > 1:
            options.experimental_distribute.auto_shard_policy = (
                tf.data.experimental.AutoShardPolicy.OFF
            )
        return dataset.with_options(options)

    def callback(self) -> Any:
        """For `model.fit`, before the callbacks that save: counts the batches trained on.

        `state_dict` then gives that position, and each new iterator starts there, however far Keras
        or tf.data have read ahead.
        """
        loader = self
        if self._trained_until is None:
            self._trained_until = self.step

        class CountBatches(tf.keras.callbacks.Callback):  # type: ignore[misc]
            def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
                self._began = loader._trained_until or 0

            def on_train_batch_end(self, batch: int, logs: object = None) -> None:
                # With steps_per_execution, the last call counts batches past the stream's end.
                loader._trained_until = min(self._began + batch + 1, loader.step)

        return CountBatches()

    def switch(self, **change: Any) -> None:
        """As `ladle.Loader.switch`."""
        with self._lock:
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

    def load_state_dict(self, state: Mapping[str, Any], *, allow_changes: bool = False) -> None:
        """As `ladle.Loader.load_state_dict`."""
        with self._lock:
            super().load_state_dict(state, allow_changes=allow_changes)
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

    def _read(self, iterator: int) -> Any:
        with self._lock:
            if iterator != self._newest_iterator:
                raise ConfigError("a newer iterator reads this loader; give each its own")
            return tf.nest.flatten(next(self))

    def _specs(self) -> Any:
        fields = self.describe()["fields"]
        rows_vary = self._loader._is_evaluation and drops_padding(self._fields)
        specs = {}
        for name in self._fields or fields:
            dtype, shape = fields[name]["dtype"], fields[name]["shape"]
            if dtype == "unspecified":
                raise ConfigError(f"tf.data needs one type for {name!r}, but it is left to chance")
            extents = [None if n < 0 or (rows_vary and i == 0) else n for i, n in enumerate(shape)]
            specs[name] = tf.TensorSpec(extents or None, tf.as_dtype(dtype))
        return self._convert(specs)

    def _find_rank(self) -> None:
        return None

    def _form(self) -> Form:
        return Form(prepare=functools.partial(_prepare, self._fields))

    def _convert(self, batch: dict[str, Any]) -> Any:
        return batch if self._fields is None else tuple(batch[name] for name in self._fields)
