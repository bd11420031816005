"""Noisy Student on handwritten digits, from three labeled images a class.

Each round's model scores the pool, and the next is trained on what it was sure of. The baseline
gets the labeled images alone, the same augmentation, and as many steps as all rounds together.
"""

import argparse

import numpy as np
import torch  # type: ignore[import-not-found]

import ladle
from examples import digits


def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(model(batch["image"]), batch["target"])


def run(address: str, seed: int, rounds: int, steps: int) -> tuple[float, float]:
    """The accuracy of the baseline, and of the last student."""
    torch.manual_seed(seed)
    scoring = ladle.Loader(address, "score")
    loader = ladle.Loader(address, "student", overrides={"seed": seed})
    loader.switch(source="labeled", labels={"subset_seed": seed})
    baseline = digits.accuracy(digits.train(loader, (rounds + 1) * steps, loss_of), address)
    print(f"seed {seed}, labeled only: {baseline:.1%}")

    model = digits.train(loader, steps, loss_of)
    print(f"seed {seed}, first teacher: {digits.accuracy(model, address):.1%}")
    for number in range(1, rounds + 1):
        version = f"seed-{seed}-round-{number}"
        with scoring.write_labels(version) as writer:
            for batch in scoring:
                writer.add(batch, digits.predict(model, batch))
        loader.switch(source="pool", labels=version, data_ratio=3)
        kept = loader.describe()["sources"][1]["selection"]["kept"]
        model = digits.train(loader, steps, loss_of)
        score = digits.accuracy(model, address)
        print(f"seed {seed}, student {number}: {score:.1%}, from {kept} pseudo-labels")
    return baseline, digits.accuracy(model, address)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="each has its own labeled images")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400, help="for each model")
    args = parser.parse_args()
    with digits.serve() as address:
        results = [run(address, seed, args.rounds, args.steps) for seed in range(args.seeds)]
    baseline, student = np.mean(results, axis=0)
    print(f"mean accuracy: labeled only {baseline:.1%}, last student {student:.1%}")


if __name__ == "__main__":
    main()
