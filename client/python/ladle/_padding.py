"""Leaves an evaluation's padding out, for trainers that do not take `valid`.

Ranks meet after each batch, so all must get the same number, and the mean of an empty one is NaN.
So a last step with fewer records than there are ranks is joined to the step before it. Every rank
can tell that from the description alone, and each batch still ends where a step does, so a saved
position means the same at any world size.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ladle._deliveries import row_fields
from ladle._errors import ConfigError
from ladle._loader import Loader
from ladle._schema import Message
from ladle._tensors import Unfinished

_REMEDY = "add 'valid' to fields, and leave out the rows where it is false"


def records_in_pass(source: Mapping[str, Any]) -> int:
    if "selection" in source:
        return int(source["selection"]["pass_records"])
    return int(source.get("num_filtered_records", source["num_records"]))


def mask_fields(pipeline: Message) -> set[str]:
    """Those that `segmentation` gives a resolved pipeline."""
    if not pipeline.HasField("segmentation"):
        return set()
    return {f"{view}_mask" for view in pipeline.views} or {"mask"}


def _of_one_shape(parts: Sequence[Any], fill: Any) -> list[Any]:
    """Under `pad_batch`, each step has a height and a width of its own."""
    shape = np.max([each.shape for each in parts], axis=0)
    padded = [np.full((len(each), *shape[1:]), fill, each.dtype) for each in parts]
    for whole, part in zip(padded, parts, strict=True):
        whole[tuple(map(slice, part.shape))] = part
    return padded


def samples_in_evaluation(description: Mapping[str, Any]) -> int:
    """Each of a record's fixed augmentations counts."""
    sources = zip(description["sources"], description["pipeline"]["sources"], strict=True)
    return sum(records_in_pass(each) * given.get("num_augmentations", 1) for each, given in sources)


def _records_in_last_step(description: Mapping[str, Any]) -> int:
    sources = description["sources"]
    records = samples_in_evaluation(description)
    # This is not the batch size where a record fills several rows.
    per_step = round(records / sum(each["steps_per_pass"] for each in sources))
    return int(min(per_step, records - (description["num_steps"] - 1) * per_step))


class UnpaddedReader:
    """Reads some fields of one rank's evaluation, without the rows that are not `valid`."""

    def __init__(self, loader: Loader, fields: Sequence[str], world_size: int) -> None:
        description = loader.describe()
        self._loader = loader
        self._fields = fields
        self._view_rows = {f"{view}_rows" for view in description["pipeline"].get("views", ())}
        steps = description["num_steps"]
        # The step that is joined to the one before it, if any is.
        self._short_step: int | None = None
        if steps and (records := _records_in_last_step(description)) < world_size:
            if steps == 1:
                raise ConfigError(
                    f"the evaluation has {records} records, too few for {world_size} ranks; "
                    f"{_REMEDY}"
                )
            self._short_step = steps - 1
        self.num_batches: int = steps - (self._short_step is not None)

    def read(self) -> dict[str, Any]:
        step = self._loader.step
        if step == self._short_step:
            raise ConfigError(
                f"cannot begin at step {step}, which has fewer records than there are ranks; "
                f"begin at step 0, or {_REMEDY}"
            )
        batches = [next(self._loader)]
        if self._loader.step == self._short_step:
            try:
                batches.append(next(self._loader))
            except BaseException:
                # Otherwise the rows in hand would be lost to a trainer that tries again.
                self._loader._go_back_to(step)
                raise
        elif batches[0]["valid"].all():
            return batches[0]
        masks = [batch["valid"] for batch in batches]
        if not any(mask.any() for mask in masks):
            # The other ranks cannot know of this, so they would wait for a batch that was left out.
            raise ConfigError(
                f"step {step} has only bad records for this rank, so its batch would be empty; "
                f"{_REMEDY}"
            )
        names = {*self._fields, *row_fields(self._loader._description.plan.pipeline, batches[0])}
        return {name: self._join(name, [b[name] for b in batches], masks) for name in names}

    def _join(self, name: str, parts: Sequence[Any], masks: Sequence[Any], fill: Any = 0) -> Any:
        first, pipeline = parts[0], self._loader._description.plan.pipeline
        if isinstance(first, Unfinished):
            # The pixel that comes nearest to 0 once it is finished.
            fill = np.clip(np.round(-first.offset / first.scale), 0, 255)
            return first._replace(
                pixels=self._join(name, [each.pixels for each in parts], masks, fill)
            )
        if pipeline.HasField("pad_batch") and len({each.shape for each in parts}) > 1:
            is_mask = name in mask_fields(pipeline)
            parts = _of_one_shape(parts, pipeline.segmentation.ignore_label if is_mask else fill)
            first = parts[0]
        if any(each.shape != masks[0].shape + first.shape[1:] for each in parts):
            raise ConfigError(f"cannot tell which rows of {name!r} are padding; {_REMEDY}")
        kept = [part[mask] for part, mask in zip(parts, masks, strict=True)]
        if name in self._view_rows:
            # In an evaluation every view holds every row.
            return np.arange(sum(map(len, kept)), dtype=first.dtype)
        return kept[0] if len(kept) == 1 else np.concatenate(kept)
