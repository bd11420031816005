"""Arranges a batch's fields into the two parts that a DataLoader gave: images and targets."""

from collections.abc import Mapping
from typing import Any

from ladle._errors import ConfigError

# By torchvision's names.
_OBJECT_FIELDS = {"boxes": "boxes", "labels": "classes", "area": "area", "iscrowd": "is_crowd"}


class Parts:
    """With views, the images are a dict by view, and so are boxes and masks."""

    def __init__(self, pipeline: Mapping[str, Any]) -> None:
        views = tuple(pipeline.get("views", ()))
        self._has_views = bool(views)
        self._prefixes = {view: f"{view}_" for view in views} or {"image": ""}
        self._is_padded = "pad_batch" in pipeline
        self._label = "target" if "soft_targets" in pipeline else "label"
        self._has_mask = "segmentation" in pipeline
        self._objects: dict[str, str] = {}
        if "detection" in pipeline:
            masks = {"masks": "masks"} if pipeline["detection"].get("include_mask") else {}
            self._objects = _OBJECT_FIELDS | masks
        self._has_whole_masks = "mask_crop_size" not in pipeline.get("detection", ())

    @property
    def fields(self) -> tuple[str, ...]:
        """Those that `of` needs."""
        own = ["mask"] if self._has_mask else []
        shared = [] if self._has_mask else [self._label]
        if self._objects:
            own += [*self._objects.values(), "num_objects"]
            shared = ["source_id", *(f"{view}_size" for view in self._prefixes if self._is_padded)]
            shared += [f"{view}_rows" for view in self._prefixes if self._has_views]
        of_views = (prefix + name for prefix in self._prefixes.values() for name in own)
        return (*self._prefixes, *shared, *of_views)

    def check_switch(self, change: Mapping[str, Any]) -> None:
        """Without each row's size among the `fields`, images would come with their padding."""
        if self._objects and not self._is_padded and "pad_batch" in change:
            raise ConfigError(
                "the images would differ in size; give load() pad_batch={} to allow that"
            )

    def of(self, batch: Mapping[str, Any]) -> list[Any]:
        images = {view: batch[view] for view in self._prefixes}
        if self._objects:
            pairs = {view: self._rows(batch, view) for view in self._prefixes}
            return [self._by_view({view: each[i] for view, each in pairs.items()}) for i in (0, 1)]
        if self._has_mask:
            masks = {view: batch[prefix + "mask"] for view, prefix in self._prefixes.items()}
            return [self._by_view(images), self._by_view(masks)]
        return [self._by_view(images), batch[self._label]]

    def _by_view(self, parts: dict[str, Any]) -> Any:
        return parts if self._has_views else parts["image"]

    def _rows(self, batch: Mapping[str, Any], view: str) -> tuple[list[Any], list[Any]]:
        """As torchvision's detectors take them: each image at its own size, and a dict for each."""
        prefix, ids = self._prefixes[view], batch["source_id"]
        if self._has_views:
            ids = [ids[row] for row in batch[f"{view}_rows"].tolist()]
        counts = batch[prefix + "num_objects"].tolist()
        sizes = batch[f"{view}_size"].tolist() if self._is_padded else [(None, None)] * len(counts)
        images, targets = [], []
        for row, (count, (height, width)) in enumerate(zip(counts, sizes, strict=True)):
            images.append(batch[view][row, :, :height, :width])
            target = {key: batch[prefix + name][row, :count] for key, name in self._objects.items()}
            target["iscrowd"] = target["iscrowd"].long()
            if "masks" in target and self._has_whole_masks:
                target["masks"] = target["masks"][:, :height, :width]
            if self._has_mask:
                target["mask"] = batch[prefix + "mask"][row, :height, :width]
            # COCO's evaluator looks images up by number.
            is_text = isinstance(ids[row], str) and not ids[row].isdecimal()
            targets.append({**target, "image_id": ids[row] if is_text else int(ids[row])})
        return images, targets
