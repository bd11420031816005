import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench import adapters
from specs import indexes, plain

ROOT = Path(__file__).parents[2]


def run(example):
    return subprocess.check_output([sys.executable, ROOT / "examples" / example], text=True)


def test_ddp_resumes_exactly_after_a_kill():
    output = run("ddp_resume.py")
    assert output.count("resumes at step 50") == 2
    assert "the same, bit for bit" in output


@pytest.mark.parametrize("example", ["keras_fit.py", "jax_sharded.py"])
def test_the_model_learns(example, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")
    assert float(re.search(r"test accuracy: (\S+)", run(example))[1]) > 0.9


@pytest.mark.unsanitized
def test_the_cpp_example_builds_against_the_installed_library(address, tmp_path):
    prefix, build = tmp_path / "installed", tmp_path / "build"
    for arguments in (
        ["--install", ROOT / "build", "--prefix", prefix],
        ["-S", ROOT / "examples/cpp_client", "-B", build, "-G", "Ninja", f"-Dladle_ROOT={prefix}"],
        ["--build", build],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    output = subprocess.check_output([build / "read_batches", address, "train"], text=True)
    lines = re.findall(r"mean (\S+), records (.*)", output)
    expected = plain(address, steps=5)
    assert [list(map(int, records.split())) for _, records in lines] == indexes(expected)
    means = [batch["image"].mean(dtype=float) for batch in expected]
    assert [float(mean) for mean, _ in lines] == pytest.approx(means, rel=1e-4)


def test_importing_ladle_imports_no_framework():
    script = "import sys, ladle; print(*{'torch', 'tensorflow', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"\n"


def test_the_benchmarks_readers_read_the_same(address):
    for kind in ("plain", *adapters.FRAMEWORKS):
        loader, batches = adapters.open_batches(kind, address, "train")
        with loader:
            assert indexes([next(batches)]) == indexes(plain(address, steps=1))
