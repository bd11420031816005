"""Batches as PyTorch tensors.

for images, labels in ladle.torch.load("photos/train", transform, batch_size=64):
"""

import functools
import math
import operator
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found]
from numpy.typing import NDArray
from torch.utils.data._utils.collate import default_collate_fn_map  # type: ignore[import-not-found]

from ladle import _trainers
from ladle._adapter import Adapter, Place, StepsPerEpoch
from ladle._config import Pipeline
from ladle._credentials import Credentials
from ladle._errors import ConfigError, LadleError
from ladle._finisher import BFLOAT16_BITS
from ladle._job_server import HeldData
from ladle._launcher import place_of_process
from ladle._load_arguments import TARGETS, Arguments, Data, sort_arguments
from ladle._load_parts import Parts
from ladle._loader import Loader as PlainLoader
from ladle._padding import mask_fields
from ladle._passes import Passes
from ladle._tensors import Form, Unfinished
from ladle._translate import translate

__all__ = ["Dataset", "Loader", "load", "translate"]


class _DictBatch(dict[str, Any]):
    pass


class _TupleBatch(tuple[Any, ...]):
    pass


class _ListBatch(list[Any]):
    pass


def _collate(batches: Sequence[Any], **_: object) -> Any:
    """Keeps DataLoader's default of batch_size=1 from adding an axis."""
    if len(batches) != 1:
        raise ConfigError(
            "Ladle's items are whole batches already: give the DataLoader batch_size=None, and "
            "set global_batch_size in the pipeline"
        )
    return batches[0]


default_collate_fn_map.update(dict.fromkeys((_DictBatch, _TupleBatch, _ListBatch), _collate))


def _pinned_array(gpu: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Runs in the receiving threads, so it must use no kernel: each would start an OpenMP team."""
    # A new thread starts on GPU 0, where pinning would make every rank open a context.
    with torch.cuda.device(gpu):
        block = torch.empty(0, dtype=torch.uint8, device="cpu", pin_memory=True)
        # Under use_deterministic_algorithms a new tensor is filled by a kernel; a storage never is.
        storage = block.untyped_storage().resize_(math.prod(shape) * dtype.itemsize)
    array: NDArray[Any] = block.set_(storage).numpy()
    return array.view(dtype).reshape(shape)


def _pinned(tensor: torch.Tensor, array: NDArray[Any]) -> torch.Tensor:
    """The tensor that was made from the array, in a storage of PyTorch's pinned allocator.

    That allocator lends a storage out again only once the copies from it are done.
    """
    block = getattr(array.base, "base", None)
    if isinstance(block, torch.Tensor):
        return block.view(tensor.dtype).view(tensor.shape)
    return tensor.pin_memory()


def _to_device(array: Any, device: torch.device) -> Any:
    if isinstance(array, Unfinished):
        pixels, scale, offset = (_to_device(each, device) for each in array[:3])
        # Two kernels, so that the product is rounded before the sum.
        return (pixels * scale).add_(offset).to(getattr(torch, array.dtype))
    if array.dtype.kind == "U":
        return array.tolist()
    if array.dtype == BFLOAT16_BITS:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return _pinned(tensor, array).to(device, non_blocking=True)
    return tensor.to(device)


def _finishes_on_host(device: torch.device) -> bool:
    """For the CPU, the receiving thread does it sooner, and while the trainer computes."""
    return bool(device.type == "cpu")


class Dataset(Adapter, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Takes a DataLoader's place: each item is one rank's batch, as a dict of tensors.

    Text comes as lists of strings. Not thread-safe.

    Args:
        address: As for `ladle.Loader`.
        pipeline: Likewise.
        fields: Makes each batch a tuple of these fields. Unless `valid` is one of them, an
            evaluation's padding rows are left out.
        steps_per_epoch: Ends each loop over a training pipeline after this many steps, or with
            "pass" after about one pass of its first source. The next loop goes on from there.
        device: Where the tensors are put. "cuda" is the GPU that is current as each batch is read.
        options: The others of `ladle.Loader`. By default `rank` and `world_size` are those of
            `torch.distributed`, or before it is set up those that torchrun gives. Under other
            launchers, reading without a process group takes `rank="auto"`.
    """

    def __init__(
        self,
        address: str | Sequence[str],
        pipeline: Pipeline,
        *,
        fields: Sequence[str] | None = None,
        steps_per_epoch: StepsPerEpoch = None,
        device: torch.device | str | int = "cpu",
        **options: Any,
    ) -> None:
        super().__init__(address, pipeline, fields, steps_per_epoch, options)
        self._device = torch.device(device)
        self._fetcher: _trainers.Fetcher | None = None
        self._is_prepared_by_accelerate = False
        self._loop_is_new = False
        # The resumed Lightning fit that read last, and whether a state has been loaded since.
        self._resumed_fit: weakref.ref[Any] | None = None
        self._was_loaded = False

    def __iter__(self) -> Iterator[Any]:
        self._is_prepared_by_accelerate = _trainers.is_called_by_accelerate()
        if self._is_prepared_by_accelerate and self._loader._request.world_size > 1:
            raise ConfigError(
                "Accelerate would share out batches that are this process's share already, and "
                "rows would be lost: leave the DataLoader out of prepare(), and loop over the "
                "dataset itself, with device=accelerator.device"
            )
        if self._held_by_lightning:
            # It is about to throw them away, or has.
            self._loader._go_back_to(self.step)
        self._fetcher = _trainers.Fetcher.find()
        self._loop_is_new = True
        return super().__iter__()

    def __next__(self) -> Any:
        if self._loop_is_new:
            self._meet_lightning()
            self._loop_is_new = False
        if self._fetcher is not None and (lost := self._fetcher.follow()):
            self._loader._go_back_to(self._loader.step - lost)
        return super().__next__()

    @property
    def step(self) -> int:
        """The step of the next batch that the trainer gets."""
        return super().step - self._held_by_lightning

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """As `ladle.Loader.state_dict`."""
        if step is None and self._started:
            self._check_position_is_known()
        return super().state_dict(self.step if step is None and self._held_by_lightning else step)

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> None:
        """As `ladle.Loader.load_state_dict`. The next loop finishes the epoch that was saved."""
        super().load_state_dict(
            state, allow_changes=allow_changes, allow_renumbered_classes=allow_renumbered_classes
        )
        self._fetcher, self._was_loaded = None, True

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_fetcher": None, "_resumed_fit": None}

    @property
    def _held_by_lightning(self) -> int:
        return 0 if self._fetcher is None else self._fetcher.held

    def _meet_lightning(self) -> None:
        trainer = _trainers.trainer_fitting_on(self)
        if trainer is None:
            return
        if trainer.ckpt_path:
            fit = _trainers.mark_of_fit(trainer)
            if fit != self._resumed_fit and not self._was_loaded:
                self._resume_with(trainer)
            self._resumed_fit = fit
        self._was_loaded = False

    def _resume_with(self, trainer: Any) -> None:
        has_start = "start_step" in self._arguments
        # A dataset that is made for a later epoch is not the one that was saved.
        is_later = has_start or not getattr(trainer.fit_loop, "is_resuming", True)
        if trainer.reload_dataloaders_every_n_epochs and is_later:
            return
        if state := _trainers.state_left_unloaded(trainer, self):
            super().load_state_dict(state)
        elif not has_start:
            raise ConfigError(
                "Lightning is resuming, but has no state for this dataset, which would repeat the "
                "batches from step 0: give Lightning the dataset itself, with steps_per_epoch, "
                "rather than a DataLoader; to go on from this checkpoint, give it a start_step"
            )

    def _check_position_is_known(self) -> None:
        if self._is_prepared_by_accelerate and not _trainers.is_called_by_accelerate():
            raise ConfigError(
                "Accelerate reads ahead of the trainer: leave the DataLoader out of prepare() and "
                "loop over the dataset itself, or give state_dict the step of the next batch"
            )
        trainer = None if self._fetcher else _trainers.trainer_fitting_on(self)
        if trainer and trainer.num_training_batches == math.inf:
            raise ConfigError(
                "Lightning reads ahead of data without a length, and how far cannot be told here: "
                "give the dataset steps_per_epoch"
            )

    def _find_rank(self) -> Place | None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return None

    def _check_presumed_place(self) -> None:
        # A process group that is made later takes its rank from these two.
        is_stated = "RANK" in os.environ and "WORLD_SIZE" in os.environ
        place_of_process("auto" if is_stated else self._rank, self._world_size)

    def _check_process(self) -> None:
        if torch.utils.data.get_worker_info() is not None:
            raise ConfigError(
                "give the DataLoader num_workers=0, or loop over the dataset itself: the server "
                "does the workers' job, and batches are prefetched already"
            )

    def _form(self) -> Form:
        allocate = None
        if self._device.type == "cuda":
            # Any GPU can copy from this memory, should another become the current one.
            gpu = torch.cuda.current_device() if self._device.index is None else self._device.index
            allocate = functools.partial(_pinned_array, gpu)
        return Form(
            finish=_finishes_on_host(self._device),
            bfloat16_as_bits=True,
            allocate=allocate,
        )

    def _convert(self, batch: dict[str, Any]) -> Any:
        moved = _DictBatch({name: _to_device(each, self._device) for name, each in batch.items()})
        # PyTorch's losses take classes as int64. Until here they have been a byte each.
        for name in moved.keys() & mask_fields(self._loader._description.plan.pipeline):
            moved[name] = moved[name].long()
        return moved if self._fields is None else _TupleBatch(moved[name] for name in self._fields)


class _Records:
    """What scripts ask of a DataLoader's dataset."""

    def __init__(self, count: int, classes: list[str] | None) -> None:
        self._count = count
        self.classes = classes

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes or ())}

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"loader.dataset has no {name}, only len, classes and class_to_idx; for each row's "
            'label and number, give load() fields=("label", "index"), and to weight classes, '
            'labels={"balance": True}'
        )

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} records in {len(self.classes or ()):,} named classes>"


class _Sampler:
    """What scripts ask of a DistributedSampler."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader
        self.set_epoch = loader.set_epoch

    def __len__(self) -> int:
        return -(-self._loader._records // self._loader._opened_for[1])


class Loader(Dataset, Passes):
    """What `load` gives: a `Dataset` that behaves as a DataLoader, and may have its own server."""

    def __init__(
        self,
        address: str | Sequence[str] | HeldData,
        given: Arguments,
        batch_size: int,
        drop_last: bool,
    ) -> None:
        pipeline, options = given.pipeline, given.options
        self._stated = given.stated
        self._data = address if isinstance(address, HeldData) else None
        self._parts = None if "fields" in options else Parts(pipeline)
        if self._parts is not None:
            options = {"fields": self._parts.fields, **options}
        super().__init__("" if isinstance(address, HeldData) else address, pipeline, **options)
        self._batch_size = batch_size
        self.drop_last = drop_last
        if self._data is not None:
            # So that a wrong path is an error of this line. It uses no gRPC, so a fork may follow.
            self._data.address(self._place()[1])

    @property
    def batch_size(self) -> int:
        """The rows of this rank's next full batch."""
        rows: int = self._loader._description.plan.pipeline.global_batch_size
        return rows // self._opened_for[1]

    @property
    def dataset(self) -> _Records:
        """Has the `len` of a loop's records over all ranks, `classes` and `class_to_idx`."""
        return _Records(self._records, self.classes)

    @property
    def sampler(self) -> _Sampler:
        """Has `set_epoch`, and the `len` of a rank's share."""
        return _Sampler(self)

    def switch(
        self, *, transform: Any = None, batch_size: int | None = None, **change: Any
    ) -> None:
        """As `ladle.Loader.switch`, but also takes a `transform` and a `batch_size` as `load` does.

        The epoch goes on with the records that it has left.
        """
        fields = {}
        if transform is not None:
            targets = {name: self._arguments["pipeline"].get(name) for name in TARGETS}
            fields = {"batch_transforms": [], **translate(transform, **targets)}
            fields = {name: each for name, each in fields.items() if each != targets.get(name)}
        fields = {name: each for name, each in fields.items() if name not in self._stated}
        if batch_size is not None:
            fields["global_batch_size"] = batch_size * self._place()[1]
        if self._parts is not None:
            self._parts.check_switch(fields | change)
        super().switch(**fields | change)

    def __repr__(self) -> str:
        # A private server is up already, so asking it does not take long.
        if self._data is not None:
            try:
                _ = self._loader
            except LadleError as error:
                return f"<ladle.torch.Loader that cannot be read: {error}>"
        return super().__repr__()

    def _open(self, place: Place, state: Mapping[str, Any] | None) -> PlainLoader:
        arguments = {**self._arguments, "rank": place[0], "world_size": place[1]}
        pipeline = arguments["pipeline"]
        if not any("rows" in source for source in pipeline["sources"]):
            arguments["pipeline"] = {"global_batch_size": self._batch_size * place[1], **pipeline}
        if self._data is not None:
            arguments["address"] = self._data.address(place[1])
        loader = PlainLoader(**arguments)
        if state:
            # Before the first batch, the process may still turn out to be one of several ranks.
            loader.load_state_dict(state, allow_changes=state["step"] == 0)
        return loader

    def _convert(self, batch: dict[str, Any]) -> Any:
        parts = list(super()._convert(batch))
        if self._cut is not None:
            rows, kept = self._cut
            parts = [each[:kept] if len(each) == rows else each for each in parts]
        if self._parts is not None:
            parts = self._parts.of(dict(zip(self._parts.fields, parts, strict=True)))
        # A DataLoader's batch is a list, whose parts a script may replace.
        return _ListBatch(parts)


def load(
    data: Data,
    transform: Any,
    batch_size: int = 64,
    *,
    is_training: bool = True,
    drop_last: bool = False,
    mix_with: Data | Sequence[Data] | None = None,
    address: str | Sequence[str] | None = None,
    server: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Loader:
    """Takes the place of ImageFolder, DistributedSampler and DataLoader.

    Each loop is one pass, in a new order, and yields `(images, labels)`. With `segmentation={}` or
    a `mask_path` that is `(images, masks)`, and with `detection={}` a list of images and a list of
    dicts, as torchvision's detectors take them.

    Args:
        data: A path, in any format, or a dict of a dataset's and a source's settings. With
            `address`, the name of one of that server's datasets.
        transform: Whatever `translate` takes. With a dict, `images` is a dict of views. None
            leaves it to the keyword `transforms`.
        batch_size: The rows of each rank's batch.
        is_training: False gives an evaluation: each record once over all ranks, in order.
        drop_last: Leaves out a last batch that is not full.
        mix_with: A second dataset, given like `data`, or a list of them. Each batch has
            `data_ratio` of its rows for each row of `data`.
        address: Of a running server. By default the job's ranks on this machine share a private
            one, which ends with the last of their loaders.
        server: The keywords of `ladle.serve` for that private server, such as `{"threads": 8}`.
        keywords: Fields of the pipeline (`seed`, `repeats`), of the source (`part`, `where`) or of
            the dataset (`split`, `max_side`), and the options of `Dataset` (`device`, `fields`).
            Those that arrange a DataLoader's workers, such as `num_workers`, are ignored.
    """
    if operator.index(batch_size) < 1:
        raise ConfigError(f"batch_size is {batch_size}; it must be at least 1")
    if address is not None and server is not None:
        raise ConfigError("server= sets up a private server, so it cannot go with address=")
    given = sort_arguments(data, mix_with, transform, keywords, is_remote=address is not None)
    given.pipeline["is_training"] = is_training
    if drop_last and not is_training:
        given.pipeline["drop_remainder"] = True
    if address is not None:
        return Loader(address, given, batch_size, drop_last)
    # The environment's credentials are for other servers, and a private one never comes back.
    private = {"credentials": Credentials(tls=False, token_file=""), "timeout": 30}
    given.options = private | given.options
    return Loader(HeldData(given.datasets, server or {}), given, batch_size, drop_last)
