"""A virtual environment for each family of peers, since their dependencies clash."""

import filecmp
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Variables for every process that runs a peer.
OFFLINE_ON_CPU = {
    "CUDA_VISIBLE_DEVICES": "",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    # These two keep TensorFlow from asking a cloud's metadata server for credentials.
    "NO_GCE_CHECK": "true",
    "GOOGLE_AUTH_TOKEN_FOR_TESTING": "unused",
    "no_proxy": "127.0.0.1,localhost",
}


def _requirements(environment: str) -> Path:
    return ROOT / "bench" / "requirements" / f"{environment}.txt"


def pinned_versions(environment: str) -> list[str]:
    lines = _requirements(environment).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def python_of(environment: str | None) -> Path:
    """The environment's interpreter. Creates it on first use, and when its pins have changed."""
    if environment is None:
        return Path(sys.executable)
    requirements = _requirements(environment)
    folder = ROOT / ".dev" / "bench" / environment
    python, stamp = folder / "bin" / "python", folder / "created-from.txt"
    if not (python.exists() and stamp.exists() and filecmp.cmp(requirements, stamp, shallow=False)):
        print(f"bench: creating {folder}", file=sys.stderr)
        options = ["--no-deps", "--requirement", str(requirements)]
        if (packages := requirements.with_suffix(".yml")).exists():
            # `./dev` finds an installer for conda's packages, or fetches one.
            subprocess.run([ROOT / "dev", "env", folder, packages], check=True)
            options.append("--no-build-isolation")
        else:
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        # The files list everything that is needed, so pip has nothing to resolve.
        variables = {**os.environ, "PATH": f"{python.parent}:{os.environ['PATH']}"}
        variables.pop("CXX", None)
        subprocess.run([python, "-m", "pip", "install", "-q", *options], env=variables, check=True)
        shutil.copy(requirements, stamp)
    return python
