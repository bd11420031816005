"""Reads batches from a Ladle server.

for batch in ladle.Loader("host:50051", "train"):
    batch["image"], batch["label"]
"""

import importlib
from types import ModuleType

from ladle._client import Client
from ladle._credentials import Credentials
from ladle._errors import (
    AccessError,
    ConfigError,
    DataError,
    LadleError,
    MismatchError,
    NotFoundError,
    ResourceError,
    UnavailableError,
)
from ladle._labels import LabelWriter
from ladle._loader import Loader
from ladle._local_server import LocalServer, serve
from ladle._pack import pack
from ladle._scoring import BatchWriter
from ladle._tensors import Batch

__all__ = [
    "AccessError",
    "Batch",
    "BatchWriter",
    "Client",
    "ConfigError",
    "Credentials",
    "DataError",
    "LabelWriter",
    "LadleError",
    "Loader",
    "LocalServer",
    "MismatchError",
    "NotFoundError",
    "ResourceError",
    "UnavailableError",
    "pack",
    "serve",
]


def __getattr__(name: str) -> ModuleType:
    """Imports a framework only when its adapter is first used."""
    if name in ("jax", "tensorflow", "torch"):
        return importlib.import_module(f"ladle.{name}")
    raise AttributeError(f"module 'ladle' has no attribute {name!r}")
