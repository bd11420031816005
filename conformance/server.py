"""A real server that holds the pictures, and the questions that suites ask it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from PIL import Image

import ladle
from conformance.applied import FLAT, FLAT_CLASSES, FLAT_SIZE, Applied, Transform
from devtools import images, tfrecord
from ladle import _schema

# With the default seed, enough for both directions of an op to come up.
_ROWS_FOR_BOTH_DIRECTIONS = 4
_NO_PROXY = [("grpc.enable_http_proxy", 0)]


def _pipeline(dataset: str, transforms: Sequence[Transform], rows: int, **fields: Any) -> Any:
    return {
        "global_batch_size": rows,
        "dtype": "uint8",
        "shuffle": False,
        "sources": [{"dataset": dataset}],
        "transforms": transforms,
        **fields,
    }


class Server:
    """Each picture is a dataset of its own, stored as PNG so that decoders play no part."""

    def __init__(
        self,
        folder: Path,
        pictures: Mapping[str, np.ndarray],
        detection_records: Mapping[str, Sequence[bytes]] | None = None,
        real_coco: Path | None = None,
    ) -> None:
        self._real_coco = real_coco
        self._folder = folder
        self._detection_records = dict(detection_records or {})
        self._pictures = dict(pictures)
        flat = [np.full((*FLAT_SIZE, 3), 10 * label, np.uint8) for label in range(FLAT_CLASSES)]
        self._datasets = {FLAT: flat} | {name: [pixels] for name, pixels in pictures.items()}
        for name, content in self._datasets.items():
            encoded = [images.encode(Image.fromarray(a), "PNG", compress_level=0) for a in content]
            records = (tfrecord.example({"image": e, "label": i}) for i, e in enumerate(encoded))
            tfrecord.write_shard(folder / name, records)
        self._start({})

    def _start(self, assets: Mapping[str, str]) -> None:
        for name, text in assets.items():
            (self._folder / f"{name}.xml").write_text(text)
        config = {
            "datasets": {name: {"input_path": name} for name in self._datasets},
            "assets": {name: f"{name}.xml" for name in assets},
        }
        (self._folder / "config.json").write_text(json.dumps(config))
        self._running = ladle.serve(self._folder / "config.json", cache_dir=self._folder / "cache")

    def stop(self) -> None:
        self._running.stop()

    def restart_with(self, assets: Mapping[str, str]) -> None:
        """`assets` has the text of each file."""
        self.stop()
        self._start(assets)

    def pictures(self) -> dict[str, np.ndarray]:
        return self._pictures

    def detection_records(self) -> dict[str, Sequence[bytes]]:
        return self._detection_records

    def detect(
        self, records: Sequence[bytes], decoder: Mapping[str, Any], *pipelines: Mapping[str, Any]
    ) -> list[dict[str, np.ndarray]]:
        """Each pipeline's first batch; by default, an evaluation with a row for each record."""
        tfrecord.write_shard(self._folder / "objects", records)
        config = self._folder / "objects.json"
        dataset = {"input_path": "objects", "decoder": decoder}
        config.write_text(json.dumps({"datasets": {"objects": dataset}}))
        base = _pipeline("objects", [], len(records), is_training=False, detection={})
        batches = []
        with ladle.serve(config, cache_dir=self._folder / "cache") as running:
            for fields in pipelines:
                with ladle.Loader(running.address, {**base, **fields}) as loader:
                    batches.append(next(iter(loader)))
        return batches

    def real_coco(self) -> Path | None:
        return self._real_coco

    def read_objects(
        self, path: Path, *pipelines: Mapping[str, Any]
    ) -> list[list[dict[str, np.ndarray]]]:
        """Each pipeline's rows, in an evaluation of the dataset at `path`."""
        base = _pipeline("objects", [], 1, is_training=False)
        config = {"datasets": {"objects": {"input_path": path}}}
        rows = []
        with ladle.serve(config, cache_dir=self._folder / "cache") as running:
            for fields in pipelines:
                with ladle.Loader(running.address, {**base, **fields}) as loader:
                    rows.append([{name: batch[name][0] for name in batch} for batch in loader])
        return rows

    def batches(
        self, dataset: str, transforms: Sequence[Transform], rows: int, steps: int, **fields: Any
    ) -> list[dict[str, np.ndarray]]:
        pipeline = _pipeline(dataset, transforms, rows, num_steps=steps, **fields)
        with ladle.Loader(self._running.address, pipeline) as loader:
            return list(loader)

    def images(
        self, dataset: str, transforms: Sequence[Transform], rows: int = 1, **fields: Any
    ) -> np.ndarray:
        return self.batches(dataset, transforms, rows, 1, **fields)[0]["image"]

    def outcomes(self, dataset: str, transform: Transform) -> list[np.ndarray]:
        """The distinct results of an op that draws at most a direction."""
        rows = self.images(dataset, [transform], _ROWS_FOR_BOTH_DIRECTIONS)
        return list({row.tobytes(): row for row in rows}.values())

    def explain(
        self, dataset: str, transforms: Sequence[Transform], rows: int, **fields: Any
    ) -> list[list[Applied]]:
        """The ops that changed each row of `images()`."""
        overrides = json.dumps(_pipeline(dataset, transforms, 1, **fields))
        request_type = _schema._message("ExplainRowRequest")
        answer_type = _schema._message("RowExplanation")
        with grpc.insecure_channel(self._running.address, _NO_PROXY) as channel:
            call = channel.unary_unary(
                "/ladle.v1.Ladle/ExplainRow", request_type.SerializeToString, answer_type.FromString
            )
            answers = [call(request_type(overrides=overrides, step=step)) for step in range(rows)]
        return [
            [Applied(op.name, op.arguments) for op in answer.views[0].ops if not op.no_change]
            for answer in answers
        ]

    def accepts(self, transforms: Sequence[Transform], **fields: Any) -> bool:
        try:
            self.batches(FLAT, transforms, 2, 1, **fields)
        except (ladle.ConfigError, ladle.DataError):
            return False
        return True
