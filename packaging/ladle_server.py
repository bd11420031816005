"""The Ladle server as a Python package. It is `__init__.py` in the server's wheel."""

import os
import sys
from pathlib import Path


def program() -> Path:
    """The path of the `ladle` command."""
    return Path(__file__).with_name("bin") / "ladle"


def main() -> None:
    os.execv(program(), ["ladle", *sys.argv[1:]])
