"""One rank of a PyTorch DDP run that is fed by Ladle, and goes on from its checkpoint.

RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT say where the others are, as under torchrun. The
loader finds its credentials in the LADLE_* variables.
"""

import argparse
import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch  # type: ignore[import-not-found]
import torchvision  # type: ignore[import-not-found]
from torch import distributed, nn

import ladle.torch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", required=True)
    parser.add_argument("--pipeline", required=True)
    parser.add_argument("--checkpoint", required=True, type=Path)
    parser.add_argument("--model", default="resnet50", help="one of torchvision's")
    parser.add_argument("--steps", type=int, default=450_000)
    parser.add_argument("--learning-rate", type=float, default=0.1)
    parser.add_argument("--save-every", type=int, default=1000, help="steps")
    return parser.parse_args()


def rate_at(step: int, steps: int) -> float:
    """A linear warm-up over the first twentieth, and a cosine decay."""
    return min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def loss_of(logits: torch.Tensor, batch: dict[str, Any]) -> torch.Tensor:
    wanted = batch.get("target", batch["label"])
    if wanted.is_floating_point():
        return nn.functional.cross_entropy(logits, wanted)
    return nn.functional.cross_entropy(logits, wanted, ignore_index=-1)


def save(state: dict[str, Any], path: Path) -> None:
    """Leaves the last checkpoint in place until the new one is whole."""
    unfinished = path.with_suffix(".unfinished")
    with unfinished.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def train(arguments: argparse.Namespace, loader: ladle.torch.Dataset, device: torch.device) -> None:
    first = distributed.get_rank() == 0
    pipeline = loader.describe()["pipeline"]
    if loader.num_classes is None:
        sys.exit(f"the pipeline {arguments.pipeline!r} must give num_classes")
    model = torchvision.models.get_model(arguments.model, num_classes=loader.num_classes)
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=1e-4)

    # Rank 0's state is everyone's, so that all have one plan even while the servers change.
    states: list[dict[str, Any]] = [{"loader": loader.state_dict()}]
    if first and arguments.checkpoint.exists():
        states = [torch.load(arguments.checkpoint, map_location="cpu")]
    distributed.broadcast_object_list(states, src=0)
    loader.load_state_dict(states[0]["loader"])
    if "model" in states[0]:
        model.load_state_dict(states[0]["model"])
        optimizer.load_state_dict(states[0]["optimizer"])
    if first:
        print(f"starting at step {loader.step}")

    parallel = nn.parallel.DistributedDataParallel(model)
    steps = min(arguments.steps, loader.num_steps or arguments.steps)
    started = time.monotonic()
    while loader.step < steps:
        optimizer.param_groups[0]["lr"] = arguments.learning_rate * rate_at(loader.step, steps)
        batch = next(loader)
        images = batch["image"].float()
        if pipeline.get("layout") != "LAYOUT_CHW":
            images = images.permute(0, 3, 1, 2)
        loss = loss_of(parallel(images), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if first and (loader.step % arguments.save_every == 0 or loader.step == steps):
            parts = {"model": model, "optimizer": optimizer, "loader": loader}
            save({name: part.state_dict() for name, part in parts.items()}, arguments.checkpoint)
            waited = loader.wait_seconds / (time.monotonic() - started)
            print(
                f"step {loader.step}: loss {loss.item():.3f}, {waited:.0%} spent waiting for data"
            )


def main() -> None:
    arguments = parse_arguments()
    # A container's first process ignores the signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    # The dataset takes its rank from the process group, and puts each batch on the device.
    with ladle.torch.Dataset(arguments.address, arguments.pipeline, device=device) as loader:
        train(arguments, loader, device)
    # No rank counts as complete before the last checkpoint is saved.
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
