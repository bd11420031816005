"""Shortcuts for the tests of `ladle import`."""

import re
import subprocess
from pathlib import Path

import yaml

MANUAL = (Path(__file__).parents[2] / "docs/migrating.md").read_text()


def manual_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def run_import(path, *settings):
    command = ["ladle", "import", path.name, *settings]
    return subprocess.run(command, cwd=path.parent, capture_output=True, text=True)


def imported(path, *settings):
    result = run_import(path, *settings)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)


def refusal(path, *settings):
    result = run_import(path, *settings)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def saved_elsewhere(path, folder):
    folder.mkdir()
    (folder / "native.yaml").write_text(run_import(path).stdout)
    return folder / "native.yaml"
