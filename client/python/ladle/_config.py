"""Writes a config, a pipeline or a part of one as text for the server."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ladle._errors import ConfigError

Pipeline = str | Mapping[str, Any]


def config_text(fields: Mapping[str, Any]) -> str:
    """The server parses this as it does its config, with the same messages."""
    return json.dumps(dict(fields), ensure_ascii=False, default=_plain) if fields else ""


def plain_copy(fields: Mapping[str, Any]) -> dict[str, Any]:
    """What the server would get now, whatever the caller does to `fields` later."""
    return dict(json.loads(config_text(fields) or "{}"))


def _plain(value: Any) -> Any:
    """Lets NumPy values, paths and other libraries' containers stand in a config."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise ConfigError(f"{value!r} cannot be part of a pipeline or config")
