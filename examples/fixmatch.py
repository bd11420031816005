"""FixMatch on handwritten digits, from three labeled images a class.

The model labels each pool image's weak view, and learns to give that label for its strong view.
The threshold depends on the live model, so it is the trainer that applies it.
"""

import argparse

import torch  # type: ignore[import-not-found]
from torch.nn.functional import cross_entropy  # type: ignore[import-not-found]

import ladle
from examples import digits

THRESHOLD = 0.95


def loss_of(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    logits = model(torch.cat([batch["weak"], batch["strong"]]))
    weak, strong = logits.split([len(batch["weak"]), len(batch["strong"])])
    labeled = batch["source"] == 0
    confidence, guess = weak[batch["strong_rows"]].detach().softmax(1).max(1)
    consistency = cross_entropy(strong, guess, reduction="none") * (confidence >= THRESHOLD)
    return cross_entropy(weak[labeled], batch["label"][labeled]) + consistency.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1600)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    with digits.serve() as address:
        loader = ladle.Loader(address, "fixmatch", overrides={"seed": args.seed})
        loader.switch(source="labeled", labels={"subset_seed": args.seed})
        print(
            f"accuracy: {digits.accuracy(digits.train(loader, args.steps, loss_of), address):.1%}"
        )


if __name__ == "__main__":
    main()
