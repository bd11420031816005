"""Batches as JAX arrays.

for batch in ladle.jax.Loader(address, "train", sharding=NamedSharding(mesh, P("data"))):
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec, Sharding
from numpy.typing import NDArray

import ladle
from ladle._adapter import Adapter, Place, StepsPerEpoch, drops_padding
from ladle._config import Pipeline
from ladle._errors import ConfigError
from ladle._tensors import Form, Unfinished

__all__ = ["Loader"]


def _multiply(pixels: Any, scale: Any) -> Any:
    return pixels * scale


def _add(product: Any, offset: Any, dtype: np.dtype[Any]) -> Any:
    return (product + offset).astype(dtype)


@functools.cache
def _finishing_steps(sharding: Sharding | None) -> tuple[Any, Any]:
    """Compiled apart: together, XLA may fuse them into a multiply-add that rounds only once.

    Without a sharding the result is committed to no device, so `jit` may move it to its weights.
    """
    multiply = jax.jit(_multiply, out_shardings=sharding)
    return multiply, jax.jit(_add, static_argnums=2, out_shardings=sharding)


def _finishes_on_host(sharding: Sharding | None) -> bool:
    """For the CPU, the receiving thread does it sooner, and while the trainer computes."""
    devices = jax.local_devices() if sharding is None else sharding.addressable_devices
    return all(device.platform == "cpu" for device in devices)


def _for_axes(sharding: Sharding, axes: int) -> Sharding:
    """Lets a sharding that was written for the images serve the labels too."""
    if isinstance(sharding, NamedSharding) and len(sharding.spec) > axes:
        spec = PartitionSpec(*tuple(sharding.spec)[:axes])
        return NamedSharding(sharding.mesh, spec, memory_kind=sharding.memory_kind)
    return sharding


@functools.lru_cache(maxsize=256)
def _fitted(sharding: Sharding, name: str, shape: tuple[int, ...]) -> Sharding:
    sharding = _for_axes(sharding, len(shape))
    try:
        sharding.shard_shape(shape)
    except ValueError as error:
        raise ConfigError(f"cannot shard {name!r}, of shape {shape}: {error}") from None
    return sharding


def _rows_by_process(sharding: Sharding, rows: int) -> dict[int, tuple[int, ...]]:
    held: dict[int, set[int]] = {}
    for device, (part,) in _for_axes(sharding, 1).devices_indices_map((rows,)).items():
        held.setdefault(device.process_index, set()).update(range(rows)[part])
    return {process: tuple(sorted(own)) for process, own in held.items()}


@functools.cache
def _rank_in(sharding: Sharding) -> tuple[int, int]:
    """Processes that hold the same rows, as in model parallelism, are one rank."""
    rows = len(sharding.device_set)
    by_process = _rows_by_process(sharding, rows)
    shares = sorted(set(by_process.values()))
    if any(len(share) * len(shares) != rows for share in shares):
        raise ConfigError(f"{sharding} must give any two processes the same rows, or equal shares")
    return shares.index(by_process[jax.process_index()]), len(shares)


@functools.cache
def _own_rows(sharding: Sharding, rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.array(_rows_by_process(sharding, rows)[jax.process_index()], dtype)


def _narrowed(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """JAX would cut 64-bit integers to 32 bits without a word."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    narrow = array.astype(dtype, copy=False)
    if narrow is not array and dtype.kind in "iu" and (narrow != array).any():
        raise ConfigError(
            f"{name!r} has values that do not fit {dtype}; set jax_enable_x64, or give fields"
        )
    return narrow


class Loader(Adapter):
    """Batches as dicts of `jax.Array`. Not thread-safe.

    Text, and under a sharding the fields whose number of rows varies, stay NumPy arrays of this
    process's rows.

    Args:
        address: As for `ladle.Loader`.
        pipeline: Likewise.
        sharding: That of the global batch, over the devices of one process or of many. Without
            one, each process gets its own rows on its default device.
        fields: Makes each batch a tuple of these fields. In an evaluation, `valid` must be one.
        steps_per_epoch: Ends each loop over a training pipeline after this many steps, or with
            "pass" after about one pass of its first source. The next loop goes on from there.
        options: The others of `ladle.Loader`. By default `rank` and `world_size` follow from the
            sharding, or without one from `jax.process_index()` and `jax.process_count()`.
            Launched processes that JAX does not know of take `rank="auto"`.
    """

    def __init__(
        self,
        address: str | Sequence[str],
        pipeline: Pipeline,
        *,
        sharding: Sharding | None = None,
        fields: Sequence[str] | None = None,
        steps_per_epoch: StepsPerEpoch = None,
        **options: Any,
    ) -> None:
        super().__init__(address, pipeline, fields, steps_per_epoch, options)
        if sharding is not None and not sharding.is_fully_addressable and self._given:
            raise ConfigError("a sharding over several processes decides rank and world_size")
        self._sharding = sharding
        self._varying: set[str] = set()
        self._view_rows: set[str] = set()
        self._rows = 0
        # Asking JAX for the rank starts its backend, and `jax.distributed.initialize` then fails.
        # So we ask only at a call whose answer depends on the rank.
        self._needs_rank = False

    def describe(self) -> dict[str, Any]:
        """As `ladle.Loader.describe`."""
        self._needs_rank = True
        return super().describe()

    def __next__(self) -> Any:
        self._needs_rank = True
        return super().__next__()

    def _find_rank(self) -> Place | None:
        if self._sharding is not None and not self._sharding.is_fully_addressable:
            return _rank_in(self._sharding)
        if self._needs_rank and jax.process_count() > 1:
            return jax.process_index(), jax.process_count()
        return None

    def _check(self, loader: ladle.Loader) -> None:
        super()._check(loader)
        if loader._is_evaluation and drops_padding(self._fields):
            raise ConfigError("an evaluation's last batch is padded; add 'valid' to fields")
        description = loader.describe()
        is_global = self._sharding is not None and not self._sharding.is_fully_addressable
        if is_global and "pad_batch" in description["pipeline"]:
            raise ConfigError(
                "under pad_batch the processes' batches differ in shape, and cannot form one "
                "array; use pad_to_size"
            )
        fields = description["fields"]
        self._view_rows = {f"{view}_rows" for view in description["pipeline"].get("views", ())}
        self._varying = {name for name, field in fields.items() if field["shape"][:1] == (-1,)}
        (self._rows,) = fields["valid"]["shape"]

    def _form(self) -> Form:
        return Form(finish=_finishes_on_host(self._sharding))

    def _convert(self, batch: dict[str, Any]) -> Any:
        moving = {
            name: _narrowed(name, each.pixels if isinstance(each, Unfinished) else each)
            for name, each in batch.items()
            if not self._stays_on_host(name, each)
        }
        placed = {**batch, **self._put(moving)}
        for name, each in batch.items():
            if isinstance(each, Unfinished):
                sharding = None if self._sharding is None else placed[name].sharding
                multiply, add = _finishing_steps(sharding)
                dtype = jax.dtypes.canonicalize_dtype(each.dtype)
                placed[name] = add(multiply(placed[name], each.scale), each.offset, dtype)
        return placed if self._fields is None else tuple(placed[name] for name in self._fields)

    def _own_rows_of(self, outputs: Any) -> Any:
        if isinstance(outputs, tuple):
            return tuple(map(self._own_rows_of, outputs))
        if not isinstance(outputs, jax.Array) or outputs.is_fully_addressable:
            return outputs
        whole, is_here = np.empty(outputs.shape, outputs.dtype), np.zeros(outputs.shape, bool)
        for shard in outputs.addressable_shards:
            whole[shard.index], is_here[shard.index] = shard.data, True
        own = _own_rows(self._sharding, len(whole), np.dtype(np.intp))
        if not is_here[own].all():
            raise ConfigError(
                "some predictions for this process's rows lie on other processes' devices; give "
                "them the batch's sharding, as with jit's out_shardings"
            )
        return whole[own]

    def _stays_on_host(self, name: str, array: Any) -> bool:
        if isinstance(array, Unfinished):
            return False
        is_spread = self._sharding is not None and len(self._sharding.device_set) > 1
        return array.dtype.kind == "U" or (is_spread and name in self._varying)

    def _put(self, arrays: dict[str, NDArray[Any]]) -> Any:
        if self._sharding is None:
            return jax.device_put(arrays)
        world_size = 1 if self._sharding.is_fully_addressable else self._opened_for[1]
        shapes = {name: (len(a) * world_size, *a.shape[1:]) for name, a in arrays.items()}
        shardings = {name: _fitted(self._sharding, name, shape) for name, shape in shapes.items()}
        if self._sharding.is_fully_addressable:
            return jax.device_put(arrays, shardings)
        for name in self._view_rows & arrays.keys():
            own = _own_rows(self._sharding, self._rows * world_size, arrays[name].dtype)
            arrays[name] = own[arrays[name]]
        return {
            name: jax.make_array_from_process_local_data(shardings[name], array, shapes[name])
            for name, array in arrays.items()
        }
