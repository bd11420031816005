"""Fine-tunes a timm model on a folder with `train` and `val`, under torchrun.

timm_dataloader.py reads with PyTorch's DataLoader, and its twin timm_ladle.py with Ladle. Either
saves to `--checkpoint` after each epoch, and goes on from there when it is started again.

./dev example examples/digit_folders.py build/digits
./dev example -m torch.distributed.run --nproc-per-node 2 examples/timm_ladle.py build/digits
"""

import argparse
from pathlib import Path
from typing import Any

import timm  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
from torch import distributed, nn

import ladle.torch


def make_loader(folder: Path, transform: Any, is_training: bool, seed: int) -> Any:
    return ladle.torch.load(folder, transform, 32, is_training=is_training, seed=seed)


def accuracy(model: nn.Module, loader: Any) -> float:
    counts = torch.zeros(2)
    with torch.no_grad():
        for images, labels in loader:
            counts += torch.tensor([(model(images).argmax(1) == labels).sum(), len(labels)])
    distributed.all_reduce(counts)
    return float(counts[0] / counts[1])


def fine_tune(options: argparse.Namespace) -> float:
    """Gives the accuracy on `val`."""
    torch.manual_seed(options.seed)
    classes = sum(each.is_dir() for each in (options.data / "train").iterdir())
    model = timm.create_model(options.model, pretrained=not options.scratch, num_classes=classes)
    config = timm.data.resolve_data_config({"img_size": options.size}, model=model)
    augment = timm.data.create_transform(
        **config,
        is_training=True,
        scale=(0.7, 1.0),
        hflip=0.0,
        auto_augment="rand-m5-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
    )
    train = make_loader(options.data / "train", augment, True, options.seed)
    val = make_loader(options.data / "val", timm.data.create_transform(**config), False, 0)

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    steps = options.epochs * len(train)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.002, total_steps=steps)
    saved = {"model": model, "optimizer": optimizer, "schedule": schedule}
    if options.checkpoint and options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint).items():
            saved[name].load_state_dict(state)

    parallel = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    for epoch in range(schedule.last_epoch // len(train), options.epochs):
        torch.manual_seed(1000 * options.seed + 100_000 * distributed.get_rank() + epoch)
        train.sampler.set_epoch(epoch)
        for images, labels in train:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(parallel(images), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            schedule.step()
        if options.checkpoint and distributed.get_rank() == 0:
            new = options.checkpoint.with_suffix(".new")
            torch.save({name: each.state_dict() for name, each in saved.items()}, new)
            new.replace(options.checkpoint)
            print(f"epoch {epoch}: loss {loss:.4f}", flush=True)
    return accuracy(model.eval(), val)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Fine-tunes a timm model.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--scratch", action="store_true", help="download no weights")
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to go on from")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    result = fine_tune(parse())
    if distributed.get_rank() == 0:
        print(f"accuracy: {result:.3f}")
    distributed.destroy_process_group()
