"""Runs the stand-in bucket as a process of its own, and prints its port."""

import argparse
import threading
from pathlib import Path

from devtools.buckets.stand_in import StandIn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder whose subfolders are the buckets")
    parser.add_argument("--delay-ms", type=float, default=0, help="added to each request")
    parser.add_argument("--answers-to-lose", type=int, default=0, help="of the first writes")
    options = parser.parse_args()
    with StandIn(options.root, options.delay_ms / 1000) as stand_in:
        stand_in.answers_to_lose = options.answers_to_lose
        print(stand_in.server_port, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
