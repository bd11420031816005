"""What the examples on digits share: their data, model and optimiser.

The data is the UCI handwritten digits (Alpaydin and Kaynak, CC BY 4.0) that scikit-learn ships.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch  # type: ignore[import-not-found]
from PIL import Image
from sklearn.datasets import load_digits  # type: ignore[import-not-found]
from torch import nn

import ladle
from devtools import images, tfrecord

TEST_IMAGES = 500


@contextlib.contextmanager
def serve() -> Iterator[str]:
    """Writes the digits as shards, and gives the address of a private server for them."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.images))
    pixels = (digits.images[order] * (255 / 16)).round().astype(np.uint8)
    encoded = [images.encode(Image.fromarray(each), "PNG") for each in pixels]
    labeled = [
        tfrecord.example({"image": image, "label": int(label)})
        for image, label in zip(encoded, digits.target[order], strict=True)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tfrecord.write_shard(folder / "test.tfrecord", labeled[:TEST_IMAGES])
        tfrecord.write_shard(folder / "labeled.tfrecord", labeled[TEST_IMAGES:])
        pool = (tfrecord.example({"image": image}) for image in encoded[TEST_IMAGES:])
        tfrecord.write_shard(folder / "pool.tfrecord", pool)
        config = shutil.copy(Path(__file__).with_suffix(".yaml"), folder)
        with ladle.serve(config, cache_dir=folder / "cache") as server:
            yield server.address


def train(
    batches: Iterable[ladle.Batch],
    steps: int,
    loss_of: Callable[[nn.Module, dict[str, torch.Tensor]], torch.Tensor],
    width: int = 16,
) -> nn.Module:
    """A new model, trained on the next `steps` batches."""
    # The model is too small to gain from more, and the server needs a core.
    torch.set_num_threads(1)
    layers = []
    for inputs, outputs in ((1, width), (width, 2 * width), (2 * width, 4 * width)):
        layers += [
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * width * 2 * 2, 10))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _, batch in zip(range(steps), batches, strict=False):
        optimizer.zero_grad()
        loss_of(model, {name: torch.from_numpy(rows) for name, rows in batch.items()}).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def predict(model: nn.Module, batch: ladle.Batch) -> torch.Tensor:
    with torch.no_grad():
        return model(torch.from_numpy(batch["image"])).softmax(1)


def accuracy(model: nn.Module, address: str) -> float:
    right = 0
    for batch in ladle.Loader(address, "test"):
        right += (predict(model, batch).argmax(1).numpy() == batch["label"])[batch["valid"]].sum()
    return right / TEST_IMAGES
