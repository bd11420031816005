"""Tells which records a batch shows, and that it came from a certain loader.

Batches are plain dicts and tuples, which may lack `index`, and two datasets have the same indices.
So a loader that is being scored remembers its latest batches. One is recognised by its arrays, or
if those have been copied, as tf.data does and as a move to a GPU does, by a few pixels of each row.
"""

import collections
import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle._errors import ConfigError
from ladle._finisher import BFLOAT16_BITS
from ladle._predictions import as_array
from ladle._schema import Message
from ladle._tensors import Unfinished

_ROW_FIELDS = frozenset(("index", "source", "valid", "augmentation"))
_REMEMBERED_BATCHES = 256
_IMAGE_AXES = 4
# A copy may have been rounded to bfloat16.
_TOLERANCE = 1 / 128


@dataclasses.dataclass(frozen=True, eq=False)
class Delivery:
    """One batch that a loader has handed out."""

    description: Message
    #: The loader's rank and world size.
    place: tuple[int, int]
    #: Copies of the batch's `row_fields`.
    rows: dict[str, NDArray[Any]]
    arrays: list["weakref.ref[Any]"]
    #: A few pixels of each field of images.
    pixels: list[NDArray[np.float32]]
    #: The shape of each of those fields, by name.
    shapes: dict[str, tuple[int, ...]]


def row_fields(pipeline: Message, batch: Mapping[str, Any]) -> set[str]:
    """Those of the batch's fields that say which record each row shows, and how."""
    names = {*_ROW_FIELDS, "image_info", "transform", "image_box", "image_size"}
    for view in pipeline.views:
        names |= {
            f"{view}_{name}" for name in ("image_info", "transform", "image_box", "size", "rows")
        }
    return names.intersection(batch)


def _arrays_in(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, tuple | list):
        return [array for part in batch for array in _arrays_in(part)]
    return [batch] if hasattr(batch, "shape") and len(batch.shape) else []


def _few_pixels(images: Any) -> NDArray[np.float32]:
    if isinstance(images, Unfinished):
        pixels, scale, offset = (_few_pixels(each) for each in np.broadcast_arrays(*images[:3]))
        return pixels * scale + offset
    grid = (slice(n // 4, None, max(1, n // 3)) for n in images.shape[1:])
    few = as_array(images[(slice(None), *grid)])
    if few.dtype == BFLOAT16_BITS:
        return (few.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return few.astype(np.float32)


def _shape_of(field: Any) -> tuple[int, ...]:
    return tuple((field.pixels if isinstance(field, Unfinished) else field).shape)


def _are_images(field: Any) -> bool:
    return len(_shape_of(field)) >= _IMAGE_AXES


def _is_same(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> bool:
    if ours.shape != theirs.shape:
        return False
    return bool((abs(ours - theirs) <= _TOLERANCE * abs(ours) + 1e-6).all())


class Deliveries:
    """One loader's latest batches. One thread may note them while another finds them."""

    def __init__(self) -> None:
        self._latest: collections.deque[Delivery] = collections.deque(maxlen=_REMEMBERED_BATCHES)

    def note(
        self,
        description: Message,
        place: tuple[int, int],
        received: Mapping[str, Any],
        given: Any,
        count: int | None = None,
    ) -> None:
        """`received` is the batch on the host, and `given` is what the trainer gets for it.

        `count` is the number of rows in that, if an adapter has cut the last batch of a pass short.
        """
        names = row_fields(description.plan.pipeline, received)
        self._latest.append(
            Delivery(
                description,
                place,
                rows={name: received[name][:count].copy() for name in names},
                arrays=[weakref.ref(array) for array in _arrays_in(given)],
                pixels=[_few_pixels(f)[:count] for f in received.values() if _are_images(f)],
                shapes={name: _shape_of(f) for name, f in received.items() if _are_images(f)},
            )
        )

    def find(self, batch: Any) -> Delivery:
        """The delivery that `batch` is, or is a field of. Raises ConfigError if there is none."""
        arrays = _arrays_in(batch)
        latest = list(self._latest)[::-1]
        found = self._holding(arrays, latest) or self._showing(arrays, latest)
        if isinstance(batch, Mapping) and "index" in batch:
            found = self._with_index(_arrays_in(batch["index"]), found)
        elif len(found) > 1:
            found = self._with_index(arrays, found) or found
        if not found:
            raise ConfigError(
                f"this is not one of the last {_REMEMBERED_BATCHES} batches that the writer's "
                "loader has given since write_labels(), so its records are unknown; give add() "
                "the batch as it came from that loader, with all its rows"
            )
        if any(not np.array_equal(each.rows["index"], found[0].rows["index"]) for each in found):
            raise ConfigError("several batches have shown these images; add 'index' to fields")
        if len(found) > 1 and "augmentation" in found[0].rows:
            # Small batches may show the same records at several steps, in other augmentations.
            found = self._with_index(arrays, found, "augmentation") or found
            numbers = found[0].rows["augmentation"]
            if any(not np.array_equal(each.rows["augmentation"], numbers) for each in found):
                raise ConfigError(
                    "several batches have shown these images; add 'augmentation' to fields"
                )
        return found[0]

    @staticmethod
    def _holding(arrays: list[Any], deliveries: list[Delivery]) -> list[Delivery]:
        known = {id(array) for array in arrays}
        holders = (each for each in deliveries if any(id(ref()) in known for ref in each.arrays))
        newest = next(holders, None)
        return [] if newest is None else [newest]

    @staticmethod
    def _showing(arrays: list[Any], deliveries: list[Delivery]) -> list[Delivery]:
        seen = [_few_pixels(array) for array in arrays if _are_images(array)]
        return [
            each
            for each in deliveries
            if any(_is_same(ours, theirs) for ours in each.pixels for theirs in seen)
        ]

    def _with_index(
        self, candidates: list[Any], deliveries: list[Delivery], field: str = "index"
    ) -> list[Delivery]:
        # Looking at an array that is known would only wait for its device.
        if len(candidates) == 1 and (holder := self._holding(candidates, deliveries)):
            return holder
        indices = [as_array(each) for each in candidates if len(each.shape) == 1]
        return [
            each
            for each in deliveries
            if any(np.array_equal(index, each.rows[field]) for index in indices)
        ]
