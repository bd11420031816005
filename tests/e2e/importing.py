"""Shortcuts for the tests of `ladle import`."""

import yaml

from commands import run
from devtools import manual


def manual_blocks(language):
    return manual.blocks(language, "docs/reference/migrating.md")


def run_import(path, *settings):
    return run("import", path.name, *settings, cwd=path.parent)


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
