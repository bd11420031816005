"""Lets pip install the repository's root: one wheel with the client and the server.

This is a build backend, so it runs in the user's Python. `./dev` gets the tools and does the work.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import move

PROJECT = Path(__file__).resolve().parents[1]
# What pip tells this backend. The pip that builds the client's wheel would take it for its own.
FOR_THIS_BUILD = ("_PYPROJECT_HOOKS_", "PEP517_", "_PIP_", "PIP_BUILD_TRACKER", "PIP_PYTHON")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if sys.platform != "linux":
        sys.exit(
            "Ladle's server runs only on Linux. For the client alone, add "
            "#subdirectory=client/python to a git address, or /client/python to a folder"
        )
    with tempfile.TemporaryDirectory() as folder:
        kept = {key: each for key, each in os.environ.items() if not key.startswith(FOR_THIS_BUILD)}
        if subprocess.run(["bash", PROJECT / "dev", "wheel", folder], env=kept).returncode != 0:
            sys.exit("Ladle's server could not be built; the cause is above")
        (wheel,) = Path(folder).iterdir()
        move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sys.exit("Ladle has no source distribution; build a wheel from the repository")
