"""Writes the data of the timm examples: a folder of classes for training, and one for validation.

./dev example examples/digit_folders.py build/digits

These are the UCI handwritten digits (Alpaydin and Kaynak, CC BY 4.0) that scikit-learn ships.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits  # type: ignore[import-not-found]

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
VALIDATION_IMAGES = 500


def write(folder: Path) -> None:
    digits = load_digits()
    for place, i in enumerate(np.random.default_rng(0).permutation(len(digits.images))):
        own = folder / ("val" if place < VALIDATION_IMAGES else "train") / NAMES[digits.target[i]]
        own.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray((digits.images[i] * (255 / 16)).round().astype(np.uint8))
        picture.resize((48, 48), Image.Resampling.BICUBIC).convert("RGB").save(own / f"{i}.png")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
