"""Builds what users install: `./dev package`, `./dev wheel` and `./dev install` run this.

An installation keeps everything in lib/ladle, so that its copies of common libraries never stand in
for the system's. Only the command and the CMake package lie outside.
"""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent
BUILD = PROJECT / "build"
# The libraries whose headers ours include.
HEADERS = ("absl", "google/protobuf", "utf8_validity.h", "utf8_range.h", "xxhash.h")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def version() -> str:
    return run(BUILD / "ladle", "--version").split()[-1]


def build_client_wheel(folder: Path) -> Path:
    # From a copy, since setuptools would also pack what earlier builds left behind.
    with tempfile.TemporaryDirectory() as copy:
        leftovers = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
        for part in ("proto", "client/python"):
            shutil.copytree(PROJECT / part, Path(copy, part), ignore=leftovers)
        run(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "-w",
            folder,
            Path(copy, "client/python"),
        )
    return folder / f"ladle-{version()}-py3-none-any.whl"


def platform_tag(bundle: Path) -> str:
    """Names the oldest C library that has every symbol that the bundle needs."""
    symbols = run("readelf", "--version-info", *bundle.glob("bin/*"), *bundle.glob("lib/*"))
    minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    return f"manylinux_2_{minor}_{platform.machine()}"


def pack_with_server(info: Path, bundle: Path, folder: Path) -> None:
    """Adds the server to the unpacked wheel whose metadata is in `info`, and packs that."""
    package = info.with_name("ladle_server")
    shutil.copytree(bundle, package)
    shutil.copy(HERE / "ladle_server.py", package / "__init__.py")
    (info / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: ladle\nRoot-Is-Purelib: false\n"
        f"Tag: py3-none-{platform_tag(bundle)}\n"
    )
    (info / "entry_points.txt").write_text("[console_scripts]\nladle = ladle_server:main\n")
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, info.parent)


def build_server_wheel(bundle: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        info = Path(name, f"ladle_server-{version()}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: ladle-server\nVersion: {version()}\n"
            "Summary: The Ladle server, with the libraries that it needs\n"
            "License: Apache-2.0; see ladle_server/licenses for its libraries\n"
            "Requires-Python: >=3.10\n"
        )
        pack_with_server(info, bundle, folder)


def build_whole_wheel(bundle: Path, client_wheel: Path, folder: Path) -> None:
    """The client's wheel with the server added, since pip takes only one from a repository."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        shutil.unpack_archive(client_wheel, name, "zip")
        pack_with_server(Path(name, f"ladle-{version()}.dist-info"), bundle, folder)


def lay_out(bundle: Path, client_wheel: Path, prefix: Path) -> None:
    home = prefix / "lib/ladle"
    if home.exists():
        if not (home / "bin/ladle").exists():
            sys.exit(f"{home} is in the way, and is not an earlier installation")
        shutil.rmtree(home)
    shutil.copytree(bundle, home)
    shutil.copy(client_wheel, home)
    with tempfile.TemporaryDirectory() as plain:
        run("cmake", "--install", BUILD, "--prefix", plain)
        shutil.copytree(Path(plain, "include"), home / "include")
        for archive in Path(plain).glob("lib*/*.a"):
            shutil.copy(archive, home / "lib")
    for name in HEADERS:
        source, target = Path(sys.prefix, "include", name), home / "include" / name
        shutil.copytree(source, target) if source.is_dir() else shutil.copy(source, target)

    package, command = prefix / "lib/cmake/ladle", prefix / "bin/ladle"
    package.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "ladleConfig.cmake", package)
    command.parent.mkdir(exist_ok=True)
    command.unlink(missing_ok=True)
    command.symlink_to("../lib/ladle/bin/ladle")


def package(bundle: Path, client_wheel: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    shutil.copy(client_wheel, folder)
    build_server_wheel(bundle, folder)
    name = f"ladle-{version()}-linux-{platform.machine()}"
    lay_out(bundle, client_wheel, bundle.with_name(name))
    with tarfile.open(folder / f"{name}.tar.gz", "w:gz", compresslevel=6) as tarball:
        tarball.add(
            bundle.with_name(name),
            name,
            filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False),
        )
    for file in sorted(folder.iterdir()):
        print(f"{file}: {file.stat().st_size / 1e6:.1f} MB")


def install(bundle: Path, client_wheel: Path, prefix: Path) -> None:
    lay_out(bundle, client_wheel, prefix)
    print(f"installed {prefix / 'bin/ladle'}, and the CMake package for -Dladle_ROOT={prefix}")
    wheel = prefix / "lib/ladle" / client_wheel.name
    if not (prefix / "pyvenv.cfg").exists() and not (prefix / "conda-meta").exists():
        print(f"for the Python client, in the trainer's environment: pip install {wheel}")
        return
    # Isolated, or the checkout on PYTHONPATH would pass for an installed client.
    pip = [
        sys.executable,
        "-I",
        "-m",
        "pip",
        "--python",
        str(prefix / "bin/python"),
        "install",
        "-q",
    ]
    run("env", "-u", "PYTHONPATH", *pip, wheel)
    run("env", "-u", "PYTHONPATH", *pip, "--force-reinstall", "--no-deps", wheel)
    print(f"installed the Python client for {prefix / 'bin/python'}")


def main() -> None:
    actions = {"package": package, "wheel": build_whole_wheel, "install": install}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            bundle = Path(scratch, "bundle")
            run(sys.executable, HERE / "bundle.py", BUILD, bundle)
            actions[args.action](bundle, build_client_wheel(Path(scratch)), args.folder.absolute())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{args.action}: {error}")


if __name__ == "__main__":
    main()
