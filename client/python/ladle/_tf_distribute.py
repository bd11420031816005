"""Checks that tf.distribute makes each step out of exactly one global batch.

`experimental_distribute_dataset`, which Keras's `fit` calls too, splits each element among all
replicas, so it needs whole global batches. `distribute_datasets_from_function` gives each replica a
whole element, so it needs one replica's rows. A dataset is told nothing of the route that it takes,
so importing this wraps those two methods. They do as before for datasets that are not Ladle's.
"""

import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from ladle._errors import ConfigError


class Share(NamedTuple):
    """The part of each global batch that a dataset's elements hold."""

    rank: int
    world_size: int
    #: None if a switch changes it.
    rows: int | None


_shares: "weakref.WeakKeyDictionary[tf.data.Dataset, Share]" = weakref.WeakKeyDictionary()
_context: contextvars.ContextVar[Any] = contextvars.ContextVar("input_context", default=None)


def register(dataset: tf.data.Dataset, share: Share) -> None:
    _shares[dataset] = share


def place_of_dataset() -> tuple[int, int] | None:
    """The rank and world size that tf.distribute needs of a dataset that is made now, if any."""
    context = _context.get()
    if context is not None and context.num_input_pipelines > 1:
        return context.input_pipeline_id, context.num_input_pipelines
    jobs = {tf.DeviceSpec.from_string(each.name).job for each in tf.config.list_logical_devices()}
    # A strategy for several workers has renamed the devices, and will split whole batches itself.
    return None if jobs <= {None, "localhost"} else (0, 1)


def _shares_in(dataset: Any) -> Iterator[Share]:
    waiting = [dataset] if isinstance(dataset, tf.data.Dataset) else []
    while waiting:
        dataset = waiting.pop()
        if dataset in _shares:
            yield _shares[dataset]
        else:
            waiting += dataset._inputs()


def _row_counts(dataset: tf.data.Dataset) -> set[int | None]:
    """Tells whether the trainer has put the rows into batches of another size."""
    shapes = (getattr(spec, "shape", None) for spec in tf.nest.flatten(dataset.element_spec))
    return {shape[0] for shape in shapes if shape is not None and shape.rank}


def _check_split(strategy: tf.distribute.Strategy, dataset: Any) -> None:
    replicas = strategy.num_replicas_in_sync
    if replicas == 1 or replicas == len(strategy.extended.worker_devices):
        return
    for share in _shares_in(dataset):
        policy = dataset.options().experimental_distribute.auto_shard_policy
        if share.world_size == 1 and policy == tf.data.experimental.AutoShardPolicy.OFF:
            raise ConfigError(
                "with auto_shard_policy OFF every worker would train on the same rows: leave that "
                "option as it is, or use distribute_datasets_from_function"
            )
        is_whole = share.rows and share.rows * share.world_size in _row_counts(dataset)
        if share.world_size > 1 and not is_whole:
            raise ConfigError(
                f"these batches are one rank's of {share.world_size} already, and "
                "experimental_distribute_dataset or Keras's fit would split them again: leave out "
                "the loader's rank and world_size, or use distribute_datasets_from_function"
            )


def _check_whole(context: tf.distribute.InputContext, dataset: Any) -> None:
    place = context.input_pipeline_id, context.num_input_pipelines
    replicas = context.num_replicas_in_sync // context.num_input_pipelines
    for share in _shares_in(dataset):
        if context.num_input_pipelines > 1 and share[:2] != place:
            raise ConfigError(
                f"this worker is {place[0]} of {place[1]}, but the dataset has the rows of rank "
                f"{share.rank} of {share.world_size}, and distribute_datasets_from_function does "
                "not split them: leave out the loader's rank and world_size, and take "
                "loader.dataset inside the function"
            )
        if replicas > 1 and share.rows is None:
            raise ConfigError(
                f"a switch changes the batch size, so no fixed number of rows shares each batch "
                f"among this worker's {replicas} replicas: use experimental_distribute_dataset"
            )
        if replicas > 1 and share.rows and share.rows in _row_counts(dataset):
            raise ConfigError(
                f"each of this worker's {replicas} replicas would take a whole batch of "
                f"{share.rows} rows: return loader.dataset.rebatch({share.rows // replicas}) from "
                "the function, or use experimental_distribute_dataset"
            )


def _checking_split(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def checked(self: Any, dataset: Any, *more: Any, **options: Any) -> Any:
        _check_split(self, dataset)
        return method(self, dataset, *more, **options)

    return tf.autograph.experimental.do_not_convert(checked)  # type: ignore[no-any-return]


def _checking_whole(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def checked(self: Any, dataset_fn: Any, *more: Any, **options: Any) -> Any:
        def make(context: tf.distribute.InputContext) -> Any:
            token = _context.set(context)
            try:
                dataset = dataset_fn(context)
            finally:
                _context.reset(token)
            _check_whole(context, dataset)
            return dataset

        return method(self, make, *more, **options)

    return tf.autograph.experimental.do_not_convert(checked)  # type: ignore[no-any-return]


# The strategies that override these methods only call them.
_Strategy = tf.distribute.Strategy
_Strategy.experimental_distribute_dataset = _checking_split(
    _Strategy.experimental_distribute_dataset
)
_Strategy.distribute_datasets_from_function = _checking_whole(
    _Strategy.distribute_datasets_from_function
)
