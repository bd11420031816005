"""Writes a teacher's predictions for the batches of one loader."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ladle._client import Client
from ladle._deliveries import Deliveries, Delivery
from ladle._errors import ConfigError
from ladle._labels import LabelWriter
from ladle._predictions import embedding_requests, requests
from ladle._schema import Message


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
        self, batch: Any, probabilities: Any = None, classes: Any = None, *, embedding: Any = None
    ) -> None:
        """Adds predictions. They are stored by the next `state_dict()` of the loader.

        Args:
            batch: As the loader gave it, or one of its fields. Padding, and the rows of other
                datasets, are ignored.
            probabilities: As for `LabelWriter.add`, with a row for each of the batch's.
            classes: Likewise.
            embedding: `[rows, size]`, in place of those two, for a source with `num_augmentations`.
        """
        if (probabilities is None and classes is None) == (embedding is None):
            raise ConfigError("give add() either probabilities or an embedding")
        delivery = self._deliveries.find(batch)
        self._check_fits(delivery)
        rows = delivery.rows
        is_ours = rows["valid"] & np.isin(rows["source"], self._sources)
        index = np.where(is_ours, rows["index"], -1)
        augmentation = rows["augmentation"] if self._has_augmentations else None
        if embedding is not None:
            self._add(embedding_requests(index, augmentation, self._own_rows(embedding)))
        else:
            outputs = self._own_rows(probabilities), self._own_rows(classes)
            self._add(requests(index, *outputs, self._opening.top_k, augmentation))

    def wait(self, timeout: float = 3600) -> dict[str, Any]:
        """Closes this rank's part, and returns the version's entry once all ranks have."""
        self.close()
        return self._client.wait_for_labels(self._opening.dataset, self._opening.version, timeout)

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
