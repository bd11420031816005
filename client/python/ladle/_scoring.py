"""Writes a teacher's predictions for the batches of one loader."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ladle import _schema
from ladle._boxes import box_requests, format_of
from ladle._client import Client
from ladle._deliveries import Deliveries, Delivery
from ladle._errors import ConfigError
from ladle._labels import LabelWriter
from ladle._masks import Scored, mask_requests
from ladle._predictions import embedding_requests, requests
from ladle._schema import Message

_CHW = _schema.enum_numbers("Layout", "LAYOUT_")["chw"]


def _height_and_width(pipeline: Message, shape: Sequence[int]) -> tuple[int, int]:
    height, width = shape[-2:] if pipeline.layout == _CHW else shape[-3:-1]
    return height, width


def scored_dataset(description: Message, source: int | str | None) -> str:
    """The dataset of `source`, or without one the only dataset that the batches show."""
    shown = {s: each.dataset for s, each in enumerate(description.sources) if each.num_records}
    chosen = {name for s, name in shown.items() if source in (None, s, name)}
    if len(chosen) != 1:
        raise ConfigError(
            f"the batches show {sorted(set(shown.values()))}, and a version is for one dataset; "
            "name one of these with source="
        )
    return str(chosen.pop())


class BatchWriter(LabelWriter):
    """One rank's part of a label version, from a loader's `write_labels`. Not thread-safe.

    It takes only that loader's batches, and the server checks that the loader's records are the
    dataset's. So no prediction can land on another image.
    """

    def __init__(
        self,
        client: Client,
        opening: Message,
        deliveries: Deliveries,
        own_rows: Callable[[Any], Any],
    ) -> None:
        self._client = client
        self._deliveries = deliveries
        self._own_rows = own_rows
        sources = opening.plan.pipeline.sources
        self._sources = [s for s, each in enumerate(sources) if each.dataset == opening.dataset]
        self._has_augmentations = any(
            sources[s].num_augmentations and opening.plan.data[s].num_records for s in self._sources
        )
        # The last description whose batches were found to fit the version.
        self._fitting: Message | None = None
        super().__init__(client._replicas, opening)

    def add(
        self,
        batch: Any,
        probabilities: Any = None,
        classes: Any = None,
        *,
        embedding: Any = None,
        boxes: Any = None,
        scores: Any = None,
        box_format: str | None = None,
        mask: Any = None,
        confidence: Any = None,
        view: str | None = None,
    ) -> None:
        """Adds predictions. They are stored by the next `state_dict()` of the loader.

        Args:
            batch: As the loader gave it, or one of its fields. Padding, and the rows of other
                datasets, are ignored.
            probabilities: As for `LabelWriter.add`, with a row for each of the batch's. With
                `segmentation` they are `[rows, classes, height, width]`, or have the classes last.
            classes: Likewise. With `boxes`, it is `[rows, n]`.
            embedding: `[rows, size]`, in place of those two, for a source with `num_augmentations`.
            boxes: `[rows, n, 4]`, in the batch's images, for a pipeline with `detection`. A box
                with a negative class or a score of 0 is padding. Or a dict for each row, with
                `boxes`, `labels` and `scores`, as torchvision and transformers give them.
            scores: `[rows, n]`, from 0 to 1.
            box_format: That of `boxes`. By default the pipeline's.
            mask: `[rows, height, width]`, in place of such probabilities. It has each pixel's
                class, or the pipeline's `ignore_label`.
            confidence: Of each pixel of `mask`, from 0 to 1. By default 1.
            view: If the pipeline has several, the one that the teacher saw.
        """
        has_masks = self._opening.plan.pipeline.HasField("segmentation") and boxes is None
        if has_masks or mask is not None or confidence is not None:
            if any(each is not None for each in (classes, embedding, boxes, scores, box_format)):
                raise ConfigError("masks take probabilities, or a mask= and its confidence=")
            self._add_masks(batch, view, probabilities, mask, confidence)
            return
        if boxes is not None:
            if probabilities is not None or embedding is not None:
                raise ConfigError("boxes go with classes and scores, and with nothing else")
            self._add_boxes(batch, view, box_format, (boxes, classes, scores))
            return
        if any(each is not None for each in (scores, box_format, view)):
            raise ConfigError("scores, box_format and view go with boxes")
        if (probabilities is None and classes is None) == (embedding is None):
            raise ConfigError("give add() either probabilities or an embedding")
        delivery, index = self._find(batch)
        augmentation = delivery.rows["augmentation"] if self._has_augmentations else None
        if embedding is not None:
            self._add(embedding_requests(index, augmentation, self._own_rows(embedding)))
        else:
            outputs = self._own_rows(probabilities), self._own_rows(classes)
            self._add(requests(index, *outputs, self._opening.top_k, augmentation))

    def __enter__(self) -> "BatchWriter":
        return self

    def wait(self, timeout: float = 3600) -> dict[str, Any]:
        """Closes this rank's part, and returns the version's entry once all ranks have."""
        self.close()
        return self._client.wait_for_labels(self._opening.dataset, self._opening.version, timeout)

    def _add_boxes(
        self, batch: Any, view: str | None, box_format: str | None, outputs: tuple[Any, ...]
    ) -> None:
        pipeline = self._opening.plan.pipeline
        if not pipeline.HasField("detection"):
            raise ConfigError("boxes need a scoring pipeline that has `detection`")
        if pipeline.detection.source_coordinates and box_format is None:
            raise ConfigError(
                "boxes must refer to the batch's images, but with source_coordinates the loader's "
                "own do not; if yours do, say so by giving add() their box_format"
            )
        number = format_of(outputs[0], box_format, pipeline.detection.box_format)
        own = [self._own_rows(each) for each in outputs]
        self._add(box_requests(*self._seen(batch, view), own, number))

    def _add_masks(
        self, batch: Any, view: str | None, probabilities: Any, mask: Any, confidence: Any
    ) -> None:
        pipeline = self._opening.plan.pipeline
        if not pipeline.HasField("segmentation") or pipeline.is_training:
            raise ConfigError(
                "masks need a scoring pipeline that has `segmentation` and `is_training: false`"
            )
        if (probabilities is None) == (mask is None) or (mask is None and confidence is not None):
            raise ConfigError("give add() either probabilities, or a mask= and any confidence=")
        view = self._view(view)
        index, geometry = self._seen(batch, view)
        delivery = self._deliveries.find(batch)
        scored = Scored(
            index,
            geometry,
            image_box=delivery.rows[f"{view}_image_box" if pipeline.views else "image_box"],
            size=_height_and_width(pipeline, delivery.shapes[view]),
            channels_first=pipeline.layout == _CHW,
            ignore_label=pipeline.segmentation.ignore_label,
            own_rows=self._own_rows,
        )
        self._add(mask_requests(scored, probabilities, mask, confidence))

    def _view(self, view: str | None) -> str:
        """The field of images that the teacher saw."""
        views = sorted(self._opening.plan.pipeline.views) or ["image"]
        if view is None and len(views) == 1:
            return str(views[0])
        if view is None or view not in views:
            raise ConfigError(f"give add() the view that the teacher saw: one of {views}")
        return view

    def _find(self, batch: Any) -> tuple[Delivery, NDArray[Any]]:
        """The batch's delivery, and each row's record, or -1 if it is not one to label."""
        delivery = self._deliveries.find(batch)
        self._check_fits(delivery)
        rows = delivery.rows
        is_ours = rows["valid"] & np.isin(rows["source"], self._sources)
        return delivery, np.where(is_ours, rows["index"], -1)

    def _seen(self, batch: Any, view: str | None) -> tuple[NDArray[Any], list[Message]]:
        """For each row of a view: its record as `_find` has it, and its RowGeometry."""
        delivery, index = self._find(batch)
        pipeline, rows = self._opening.plan.pipeline, delivery.rows
        view = self._view(view)
        prefix = f"{view}_" if pipeline.views else ""
        if pipeline.batch_transforms:
            raise ConfigError("batch_transforms may move pixels unseen; score without them")
        if pipeline.views:
            index = index[rows[f"{view}_rows"]]
        transforms = rows[f"{prefix}transform"]
        if transforms.shape[1:] != (3, 3):
            raise ConfigError(f"view {view!r} has a count; score one that has a single draw")
        if pipeline.HasField("pad_batch"):
            sizes = rows[f"{view}_size"].tolist()
        else:
            shape = next(each.shape for each in delivery.description.tensors if each.name == view)
            sizes = [_height_and_width(pipeline, shape)] * len(index)
        images = rows[f"{prefix}image_info"][:, 0].astype(int).tolist()
        return index, [
            _schema.RowGeometry(
                image_height=image[0],
                image_width=image[1],
                height=size[0],
                width=size[1],
                transform=transform[:2].ravel().tolist(),
            )
            for image, size, transform in zip(images, sizes, transforms, strict=True)
        ]

    def _check_fits(self, delivery: Delivery) -> None:
        if delivery.description is self._fitting:
            return
        opening, plan = self._opening, delivery.description.plan
        if (
            delivery.place != (opening.rank, opening.world_size)
            or plan.pipeline != opening.plan.pipeline
            or plan.data != opening.plan.data
        ):
            raise ConfigError(
                "the loader's rank, pipeline or data has changed since write_labels(); call that "
                "after load_state_dict() and switch(), and once the ranks are set up"
            )
        self._fitting = delivery.description
