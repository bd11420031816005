"""The timm example, which is its DataLoader twin but for the loader."""

import contextlib
import difflib
import os
import signal
import subprocess
import sys
from pathlib import Path

import torch

from examples import digit_folders
from support import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def test_the_port_replaces_at_most_three_lines():
    twins = [(EXAMPLES / f"timm_{each}.py").read_text() for each in ("dataloader", "ladle")]
    marks = [line[0] for line in difflib.ndiff(*map(str.splitlines, twins))]
    assert 0 < marks.count("-") <= 3
    assert 0 < marks.count("+") <= 3
    assert "import ladle" not in twins[0]


def children_of(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def test_two_ranks_share_a_server_and_resume_exactly_after_a_kill(tmp_path, monkeypatch):
    digit_folders.write(tmp_path / "digits")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    script = [EXAMPLES / "timm_ladle.py", tmp_path / "digits", "--model=test_resnet", "--scratch"]
    script.append("--epochs=3")

    def command(name):
        return [*TORCHRUN, "--nproc-per-node=2", *script, "--checkpoint", tmp_path / name]

    undisturbed = subprocess.check_output(command("undisturbed.pt"), text=True)
    with subprocess.Popen(command("killed.pt"), stdout=subprocess.PIPE, text=True) as job:
        try:
            assert any(line.startswith("epoch 0") for line in job.stdout)
            ranks = children_of(job.pid)
            servers = [child for rank in ranks for child in children_of(rank)]
            (server,) = [Path(f"/proc/{each}/exe") for each in servers]
            assert server.resolve().name == "ladle"
            os.kill(ranks[0], signal.SIGKILL)
            assert job.wait() != 0
        finally:
            job.terminate()
    wait_until(lambda: not server.exists())

    resumed = subprocess.check_output(command("killed.pt"), text=True)
    assert "epoch 0" not in resumed
    assert "epoch 2" in resumed
    assert undisturbed.endswith(resumed[resumed.index("epoch") :])
    expected, weights = (
        torch.load(tmp_path / name)["model"] for name in ("undisturbed.pt", "killed.pt")
    )
    assert all(torch.equal(expected[name], weights[name]) for name in expected)
