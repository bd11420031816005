"""What Lightning and Accelerate do with a dataset.

Both read ahead of the trainer, Lightning may keep a checkpoint's position to itself, and Accelerate
shares batches out among processes. Neither tells the dataset, so they are recognised among its
callers. Where a private name of Lightning's is gone, None makes the dataset raise an error.
"""

import inspect
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch.utils._pytree import tree_flatten  # type: ignore[import-not-found]

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")


def _frames_in(*packages: str) -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(packages):
            yield frame
        frame = frame.f_back


def _lightning_callers() -> Iterator[Any]:
    return (frame.f_locals.get("self") for frame in _frames_in(*_LIGHTNING))


def is_called_by_accelerate() -> bool:
    """Whether a DataLoader from `Accelerator.prepare` is at work."""
    return any(_frames_in("accelerate.data_loader"))


def _reads(loader: object, dataset: object) -> bool:
    return loader is dataset or getattr(loader, "dataset", None) is dataset


def trainer_fitting_on(dataset: object) -> Any:
    """The Lightning trainer that is calling, if it trains on the dataset. By public names."""
    kinds = tuple(sys.modules[name].Trainer for name in _LIGHTNING if name in sys.modules)
    trainer = next((each for each in _lightning_callers() if isinstance(each, kinds)), None)
    loaders = () if trainer is None else tree_flatten(trainer.train_dataloader)[0]
    return trainer if any(_reads(each, dataset) for each in loaders) else None


def mark_of_fit(trainer: Any) -> weakref.ref[Any]:
    """Differs between one trainer's calls of `fit`, which may go back to an earlier checkpoint."""
    return weakref.ref(trainer.fit_loop._combined_loader)


def state_left_unloaded(trainer: Any, dataset: object) -> Any:
    """The dataset's state in the checkpoint that is being resumed, or None.

    Lightning loads none if the checkpoint is from the end of an epoch, as it is by default, nor
    after `estimated_stepping_batches` has been used.
    """
    states = getattr(trainer.fit_loop, "_combined_loader_states_to_load", [])
    loaders = [
        each for each in tree_flatten(trainer.train_dataloader)[0] if hasattr(each, "state_dict")
    ]
    if len(loaders) == len(states):
        for loader, state in zip(loaders, states, strict=True):
            if _reads(loader, dataset):
                # A StatefulDataLoader keeps it under this key.
                return state.get("dataset_state", state)
    return None


class Fetcher:
    """Lightning's reader of a dataset, which stays one batch ahead of data without a length."""

    def __init__(self, fetcher: Any) -> None:
        self._fetcher = weakref.ref(fetcher)
        # Its own list, which outlasts it, as a checkpoint may be saved after `fit` has returned.
        self._batches: list[Any] = []

    @staticmethod
    def find() -> "Fetcher | None":
        for caller in _lightning_callers():
            kind = type(caller).__name__
            if kind == "_PrefetchDataFetcher" and hasattr(caller, "batches"):
                return Fetcher(caller)
            if kind == "_DataLoaderIterDataFetcher":  # Leaves the reading to `training_step`.
                return Fetcher(caller)
        return None

    @property
    def held(self) -> int:
        """The batches that it has read and not passed on."""
        return len(self._batches)

    def follow(self) -> int:
        """Call before each read. Gives the number of batches that it has thrown away."""
        old, self._batches = self._batches, getattr(self._fetcher(), "batches", [])
        return 0 if old is self._batches else len(old)
