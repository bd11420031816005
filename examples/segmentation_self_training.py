"""Noisy Student for semantic segmentation, from eight labeled scenes.

A scene has four handwritten digits, and each pixel is background or the ink of one of the ten. Each
round's model predicts masks for a pool of scenes, and the next is trained on the pixels that it was
sure of. The baseline gets the labeled scenes alone, the same augmentation, and as many steps as all
rounds together.

The digits are UCI's (Alpaydin and Kaynak, CC BY 4.0), which scikit-learn ships. None that is in a
training scene is in a test scene.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch  # type: ignore[import-not-found]
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits  # type: ignore[import-not-found]
from torch import nn

import ladle

CLASSES, IGNORED = 11, 255
SCENE, DIGIT = 32, 10
LABELED_SCENES = 8


def draw_scenes(folder: Path, chosen: NDArray[np.int64], has_masks: bool) -> None:
    """Draws the chosen digits, four to a scene."""
    digits, rng = load_digits(), np.random.default_rng(0)
    for part in ("images", "masks") if has_masks else ("images",):
        (folder / part).mkdir(parents=True)
    for number, four in enumerate(chosen.reshape(-1, 4)):
        image, mask = np.zeros((2, SCENE, SCENE), np.uint8)
        for corner, digit in zip(np.ndindex(2, 2), four, strict=True):
            small = Image.fromarray((digits.images[digit] * (255 / 16)).astype(np.uint8))
            ink = np.asarray(small.resize((DIGIT, DIGIT), Image.Resampling.BILINEAR))
            top, left = np.array(corner) * SCENE // 2 + rng.integers(1, 6, 2)
            place = np.s_[top : top + DIGIT, left : left + DIGIT]
            image[place], mask[place] = ink, (ink > 80) * (digits.target[digit] + 1)
        Image.fromarray(image).save(folder / "images" / f"{number}.png")
        if has_masks:
            Image.fromarray(mask).save(folder / "masks" / f"{number}.png")


def write_data(folder: Path, seed: int, split: str) -> None:
    classes = load_digits().target
    order = np.random.default_rng(0).permutation(len(classes))
    held_out, rest = {"test": order[:400], "validation": order[400:597]}[split], order[597:]
    draw_scenes(folder / "test", held_out[: len(held_out) // 4 * 4], has_masks=True)
    draw_scenes(folder / "pool", rest, has_masks=False)
    # The labeled digits take the classes in turn, so that none is missing.
    rng = np.random.default_rng(seed)
    few = [rng.choice(rest[classes[rest] == n % 10]) for n in range(4 * LABELED_SCENES)]
    draw_scenes(folder / "labeled", rng.permutation(few), has_masks=True)


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):  # type: ignore[misc]
    """A coarse path tells the digits apart, and a fine one finds the background."""

    def __init__(self) -> None:
        super().__init__()
        self.coarse = nn.Sequential(
            block(1, 12),
            nn.MaxPool2d(2),
            block(12, 24),
            nn.MaxPool2d(2),
            block(24, 48),
            nn.Conv2d(48, CLASSES - 1, 1),
            nn.Upsample(scale_factor=4, mode="bilinear"),
        )
        self.fine = nn.Conv2d(1, 1, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.cat([10 * self.fine(images), self.coarse(images)], 1)


def train(loader: ladle.Loader, steps: int) -> nn.Module:
    """A new model, trained on the next `steps` batches."""
    model = Network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for _, batch in zip(range(steps), loader, strict=False):
        logits, masks = model(torch.from_numpy(batch["image"])), torch.from_numpy(batch["mask"])
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, masks.long(), ignore_index=IGNORED).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def predict(model: nn.Module, batch: ladle.Batch, shift: int = 0) -> torch.Tensor:
    with torch.no_grad():
        images = torch.from_numpy(batch["image"]).roll((shift, shift), (2, 3))
        return model(images).softmax(1).roll((-shift, -shift), (2, 3))


def teach(model: nn.Module, batch: ladle.Batch) -> torch.Tensor:
    """A teacher can afford a better guess than a model in use: it looks four times, and it evens
    out the digits, so that no round passes on a liking for some of them.
    """
    probabilities = torch.stack([predict(model, batch, shift) for shift in (-1, 0, 1, 2)]).mean(0)
    digits = probabilities[:, 1:]
    ink = digits.sum(1, keepdim=True)
    for _ in range(10):
        digits /= digits.sum((0, 2, 3), keepdim=True)
        digits *= ink / digits.sum(1, keepdim=True).clamp(min=1e-30)
    return probabilities


def mean_iou(model: nn.Module, address: str) -> float:
    confusion = np.zeros((CLASSES, CLASSES))
    for batch in ladle.Loader(address, "test"):
        counts = batch["mask"] != IGNORED
        found = predict(model, batch).argmax(1).numpy()
        np.add.at(confusion, (batch["mask"][counts], found[counts]), 1)
    both = confusion.diagonal()
    return float(np.mean(both / (confusion.sum(0) + confusion.sum(1) - both)))


def run(address: str, seed: int, rounds: int, steps: int) -> tuple[float, float]:
    """The mean IoU of the baseline, and of the last student."""
    torch.manual_seed(seed)
    scoring = ladle.Loader(address, "score")
    loader = ladle.Loader(address, "student", overrides={"seed": seed})
    baseline = mean_iou(train(loader, (rounds + 1) * steps), address)
    print(f"seed {seed}, labeled only: {baseline:.1%}")

    model = train(loader, steps)
    print(f"seed {seed}, first teacher: {mean_iou(model, address):.1%}")
    for number in range(1, rounds + 1):
        with scoring.write_labels(f"round-{number}") as writer:
            for batch in scoring:
                writer.add(batch, teach(model, batch))
        loader.switch(source="pool", labels=f"round-{number}", data_ratio=3)
        model = train(loader, steps)
        print(f"seed {seed}, student {number}: {mean_iou(model, address):.1%}")
    return baseline, mean_iou(model, address)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="each has its own labeled scenes")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=600, help="for each model; try 5 for a check")
    parser.add_argument(
        "--split", choices=["test", "validation"], default="test", help="tune on the second"
    )
    args = parser.parse_args()
    # The model is too small to gain from more, and the server needs a core.
    torch.set_num_threads(1)
    results = []
    for seed in range(args.seeds):
        with tempfile.TemporaryDirectory() as name:
            write_data(Path(name), seed, args.split)
            config = shutil.copy(Path(__file__).with_suffix(".yaml"), name)
            with ladle.serve(config, cache_dir=Path(name, "cache")) as server:
                results.append(run(server.address, seed, args.rounds, args.steps))
    baseline, student = np.mean(results, axis=0)
    print(f"mean IoU: labeled only {baseline:.1%}, last student {student:.1%}")


if __name__ == "__main__":
    main()
