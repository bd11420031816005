"""What `./dev package` left in dist/ works away from the checkout and its environment."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import ladle
from devtools import tfrecord
from support import jpeg, record

ROOT = Path(__file__).parents[2]
# How the machine reaches its package index is all that is passed on.
NETWORK = ("PIP_", "SSL_", "REQUESTS_", "HTTP", "NO_PROXY")
SYSTEM_PATH = "/usr/bin:/bin"
READ = """
import sys, ladle
assert ladle.__file__.startswith(sys.prefix)
with ladle.serve("config.json") as server:
    batches = list(ladle.Loader(server.address, "train"))
print(len(batches), batches[0]["image"].shape)
"""


@pytest.fixture
def away(tmp_path):
    """Runs commands in a folder with shards and a config, and nothing of ours on any path."""
    shards = tmp_path / "shard"
    tfrecord.write_shard(shards, [record(jpeg(i), i) for i in range(8)])
    if real := os.environ.get("LADLE_REAL_DATA"):
        shards = Path(real, "data/imagenet/train-*")
    train = {
        "global_batch_size": 4,
        "num_steps": 5,
        "sources": [{"dataset": "data"}],
        "transforms": [{"resize": {"size": 32}}],
    }
    config = {"datasets": {"data": {"input_path": str(shards)}}, "pipelines": {"train": train}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    kept = {name: value for name, value in os.environ.items() if name.upper().startswith(NETWORK)}

    def run(*command, path=SYSTEM_PATH, **options):
        environment = {**kept, "HOME": str(tmp_path), "PATH": path}
        return subprocess.run(
            command,
            cwd=tmp_path,
            env=environment,
            check=True,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        ).stdout

    return run


@pytest.fixture
def venv(tmp_path, away):
    """A virtual environment of the system's Python, where there is one."""
    python = shutil.which("python3", path=SYSTEM_PATH) or sys.executable
    away(python, "-m", "venv", "--without-pip", "venv")
    return tmp_path / "venv"


def pip_install(away, venv, *what):
    away(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", *what)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    with tarfile.open(max(ROOT.glob("dist/*.tar.gz"), key=os.path.getmtime)) as tarball:
        tarball.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved again")


def test_the_wheels_serve_and_read(away, venv):
    pip_install(away, venv, *ROOT.glob("dist/*.whl"))
    assert away(venv / "bin/python", "-c", READ) == "5 (4, 32, 32, 3)\n"
    assert away(venv / "bin/ladle", "--version").startswith("ladle ")


def test_the_repositorys_root_gives_the_client_and_the_server(away, venv):
    # From the checkout, whose build it reuses. A git address only adds a clone before the same.
    pip = [sys.executable, "-I", "-m", "pip", "--python", venv / "bin/python"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([*pip, "install", "-q", ROOT], check=True, env=environment)
    assert away(venv / "bin/python", "-c", READ) == "5 (4, 32, 32, 3)\n"
    assert away(venv / "bin/ladle", "--version").startswith("ladle ")


def test_the_client_from_git_reads_from_the_tarball(away, venv, unpacked):
    pip_install(away, venv, f"git+{ROOT.as_uri()}#subdirectory=client/python")
    assert away(venv / "bin/python", "-c", READ, path=str(unpacked / "bin")) == "5 (4, 32, 32, 3)\n"


def test_installing_from_the_clone_twice(away, venv):
    for _ in range(2):
        subprocess.run([sys.executable, ROOT / "packaging/release.py", "install", venv], check=True)
    assert away(venv / "bin/python", "-c", READ, path=str(venv / "bin")) == "5 (4, 32, 32, 3)\n"
    assert not list((venv / "lib").glob("*.so*"))


def build_outside(away, tmp_path, unpacked, example):
    compiler = shutil.which("g++", path=SYSTEM_PATH) or shutil.which("g++")
    shutil.copytree(ROOT / "examples" / example, tmp_path / example)
    tools = [
        f"-DCMAKE_CXX_COMPILER={compiler}",
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        "-GNinja",
    ]
    away(shutil.which("cmake"), "-S", example, "-B", "build", f"-Dladle_ROOT={unpacked}", *tools)
    away(shutil.which("cmake"), "--build", "build")


def test_an_outside_project_links_the_client(away, tmp_path, unpacked):
    build_outside(away, tmp_path, unpacked, "cpp_client")
    with ladle.serve(
        tmp_path / "config.json", program=unpacked / "bin/ladle", cache_dir=tmp_path / "cache"
    ) as server:
        printed = away("build/read_batches", server.address, "train")
        expected = list(ladle.Loader(server.address, "train", overrides={"dtype": "float32"}))
    lines = re.findall(r"mean (\S+), records (.*)", printed)
    for (mean, records), batch in zip(lines, expected, strict=True):
        assert list(map(int, records.split())) == batch["index"].tolist()
        assert float(mean) == pytest.approx(batch["image"].mean(dtype=float), rel=1e-4)


def test_an_outside_project_builds_a_server_with_its_own_op(away, tmp_path, unpacked):
    build_outside(away, tmp_path, unpacked, "custom_op")
    overrides = (
        "{transforms: [resize: {size: 32}, custom: {name: scanlines, parameters: {spacing: 4}}]}"
    )
    away("build/my_ladle", "preview", "config.json", "train", "--overrides", overrides)
    assert (tmp_path / "preview.png").read_bytes().startswith(b"\x89PNG")
