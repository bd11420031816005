"""Compiles the protos into the package when it is built outside CMake."""

import subprocess
import sys
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTOS = HERE.parents[1] / "proto"

if PROTOS.is_dir():
    output = f"--descriptor_set_out={HERE / 'ladle' / 'schema.binpb'}"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    services = ["ladle/v1/service.proto", "ladle/v1/label_service.proto"]
    subprocess.run([*protoc, output, *services], cwd=PROTOS, check=True)
setup()
