"""Runs timm_dataloader.py and timm_ladle.py with several seeds, and compares their accuracy.

./dev example -m torch.distributed.run --nproc-per-node 2 examples/timm_compare.py

It fails if the means differ by more than a point, and by more than three standard errors. Other
arguments than `--seeds` go to both scripts.
"""

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path

from torch import distributed  # type: ignore[import-not-found]

from examples import digit_folders, timm_dataloader, timm_ladle

TWINS = {"DataLoader": timm_dataloader, "Ladle": timm_ladle}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seeds", type=int, default=4, choices=range(2, 101), metavar="N")
    own, others = parser.parse_known_args()
    distributed.init_process_group("gloo")
    is_first = distributed.get_rank() == 0
    results: dict[str, list[float]] = {name: [] for name in TWINS}
    with tempfile.TemporaryDirectory() as name:
        folder = [name]
        if is_first:
            digit_folders.write(Path(name))
        distributed.broadcast_object_list(folder)
        for seed in range(own.seeds):
            for name, twin in TWINS.items():
                results[name].append(
                    twin.fine_tune(twin.parse([*folder, *others, f"--seed={seed}"]))
                )
                if is_first:
                    print(f"seed {seed}, {name}: {results[name][-1]:.1%}", flush=True)
    distributed.destroy_process_group()
    if not is_first:
        return
    theirs, ours = map(statistics.mean, results.values())
    error = math.sqrt(sum(map(statistics.variance, results.values())) / own.seeds)
    print(
        f"DataLoader {theirs:.1%}, Ladle {ours:.1%}; the standard error of the gap is {error:.1%}"
    )
    if abs(ours - theirs) > max(0.01, 3 * error):
        sys.exit("The twins differ.")


if __name__ == "__main__":
    main()
