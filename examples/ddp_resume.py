"""Trains with two-process DDP on the CPU, kills a rank, resumes, and checks that nothing differs.

./dev example examples/ddp_resume.py
"""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path

import torch  # type: ignore[import-not-found]
from torch import distributed, multiprocessing, nn

import ladle.torch
from examples import shapes

RANKS = 2
EPOCHS = 4
SAVE_EVERY = 25
KILL_AT = 58


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(32, shapes.CLASSES),
    )


def train(rank: int, address: str, folder: Path, kill_at: int | None) -> None:
    torch.set_num_threads(1)
    meeting = folder / ("first-start" if kill_at else "last-start")
    distributed.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=RANKS)
    loader = ladle.torch.Dataset(
        address,
        "train",
        fields=("image", "label"),
        steps_per_epoch="pass",
        overrides={"layout": "chw"},
    )
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    saved = {"model": model.module, "optimizer": optimizer, "data": loader}

    checkpoint = folder / "checkpoint.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            saved[name].load_state_dict(state)
        print(f"  rank {rank} resumes at step {loader.step}", flush=True)

    for _ in range(loader.step // len(loader), EPOCHS):
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            if rank == 0 and loader.step % SAVE_EVERY == 0:
                torch.save(
                    {name: each.state_dict() for name, each in saved.items()}, folder / "new"
                )
                (folder / "new").replace(checkpoint)
            if rank == 1 and loader.step == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    if rank == 0:
        torch.save(model.module.state_dict(), folder / "final.pt")
        print(f"  step {loader.step}: loss {loss:.6f}, waited {loader.wait_seconds:.2f} s for data")
    distributed.destroy_process_group()


def run(address: str, folder: Path, kill_at: int | None = None) -> None:
    folder.mkdir(exist_ok=True)
    arguments = (address, folder, kill_at)
    multiprocessing.start_processes(train, arguments, RANKS, start_method="forkserver")


def main() -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # Imports these once, for all six processes.
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])
    with shapes.serve() as address, tempfile.TemporaryDirectory() as name:
        undisturbed, killed = Path(name, "undisturbed"), Path(name, "killed")
        print("An undisturbed run:", flush=True)
        run(address, undisturbed)
        print(f"A run whose rank 1 is killed at step {KILL_AT}:", flush=True)
        # Whichever comes first: rank 1's death, or rank 0's error at it.
        with contextlib.suppress(
            multiprocessing.ProcessExitedException, multiprocessing.ProcessRaisedException
        ):
            run(address, killed, KILL_AT)
        if (killed / "final.pt").exists() or not (killed / "checkpoint.pt").exists():
            sys.exit("The run did not stop half-way.")
        run(address, killed)
        expected, resumed = (torch.load(each / "final.pt") for each in (undisturbed, killed))
    if not all(torch.equal(expected[name], resumed[name]) for name in expected):
        sys.exit("The weights differ.")
    print("The weights are the same, bit for bit.")


if __name__ == "__main__":
    main()
