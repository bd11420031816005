"""Sorts the arguments of `ladle.torch.load` into datasets, a pipeline and a loader's options."""

import dataclasses
import difflib
import hashlib
import inspect
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ladle import _schema
from ladle._config import plain_copy
from ladle._errors import ConfigError
from ladle._loader import Loader
from ladle._translate import translate

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]

#: The pipeline's fields that say what a transform gets besides the image.
TARGETS = ("detection", "segmentation")

_DATASET = set(_schema.field_names("Dataset"))
_SOURCE = set(_schema.field_names("Source"))
_PIPELINE = set(_schema.field_names("Pipeline")) - {"sources"}
_LOADER = {*inspect.signature(Loader).parameters, "device", "fields"}
_LOADER -= {"address", "pipeline", "overrides", "start_step"}
_OWN = {"batch_size", "is_training", "drop_last", "mix_with", "address", "server"}
# They arrange a DataLoader's workers, and change no batch.
_IGNORED = {
    "in_order",
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "pin_memory_device",
    "prefetch_factor",
    "worker_init_fn",
}
_REFUSED = {
    "sampler": "each rank gets its share of a new order each epoch; "
    'to weight classes, give labels={"balance": True}',
    "batch_sampler": "give batch_size",
    "collate_fn": "put a Mixup at the end of a list of transforms, and anything else in the loop",
    "generator": "give seed=",
    "target_transform": "change the labels in the loop, or number the classes with classes_from=",
}


@dataclasses.dataclass
class Arguments:
    #: By name. Empty for a remote server, which has its own.
    datasets: dict[str, Any]
    pipeline: dict[str, Any]
    options: dict[str, Any]
    #: The pipeline's fields that keywords gave, and which no transform replaces.
    stated: set[str]


def _refuse_unknown(name: str, known: set[str], what: str) -> None:
    if name not in known:
        nearest = difflib.get_close_matches(name, sorted(known), 1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise TypeError(f"{what} {name!r}{hint}")


def _settings(data: Data, place: str, is_remote: bool) -> dict[str, Any]:
    """The fields of a dataset and of its source, in one dict."""
    if isinstance(data, Mapping):
        for name in data:
            _refuse_unknown(name, _DATASET | _SOURCE, f"{place} has the unknown key")
        return dict(data)
    if is_remote and isinstance(data, str):
        return {"dataset": data}
    if isinstance(data, str | os.PathLike | list | tuple):
        return {"input_path": data}
    raise TypeError(
        f"{place} is a {type(data).__name__}; give the path of its files, or a dataset's settings"
    )


def _name_of(dataset: Mapping[str, Any]) -> str:
    """The same in all ranks, different for other settings, and easy to recognise in a message."""
    plain = plain_copy(dataset)
    text, path = json.dumps(plain, sort_keys=True), plain["input_path"]
    shown = "".join(filter(str.isprintable, path)) if isinstance(path, str) else "files"
    return f"{shown[-28:]}#{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _source(
    settings: Mapping[str, Any], place: str, datasets: dict[str, Any] | None
) -> dict[str, Any]:
    """Adds the source's dataset to `datasets`, which is None for a remote server."""
    source = {name: value for name, value in settings.items() if name in _SOURCE}
    dataset = {name: value for name, value in settings.items() if name not in _SOURCE}
    if datasets is None:
        if dataset or "dataset" not in source:
            raise ConfigError(
                f"with an address, {place} is the name of one of that server's datasets; only its "
                f"config can give {', '.join(dataset) or 'their paths'}"
            )
        return source
    if "input_path" not in dataset or "dataset" in source:
        raise ConfigError(f"{place} needs an input_path; to name a server's dataset, give address=")
    if isinstance(dataset["input_path"], str | os.PathLike):
        # As ImageFolder does.
        dataset["input_path"] = os.path.expanduser(dataset["input_path"])
    name = _name_of(dataset)
    datasets[name] = dataset
    return {**source, "dataset": name}


def _translated(transform: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The pipeline's fields that the transform stands for."""
    targets = {name: keywords[name] for name in TARGETS if keywords.get(name) is not None}
    if not targets and keywords.get("mask_path"):
        targets["segmentation"] = {}
    if transform is not None:
        return translate(transform, **targets)
    if "detection" in targets:
        targets["detection"] = {"box_format": "xyxy", **targets["detection"]}
    return targets


def sort_arguments(
    data: Data,
    mix_with: Data | Sequence[Data] | None,
    transform: Any,
    keywords: Mapping[str, Any],
    *,
    is_remote: bool,
) -> Arguments:
    others = [] if mix_with is None else mix_with if isinstance(mix_with, list) else [mix_with]
    places = ["data", *["mix_with"] * len(others)]
    settings = [_settings(*each, is_remote) for each in zip([data, *others], places, strict=True)]
    translated = _translated(transform, {**settings[0], **keywords})
    pipeline, options = {"layout": "chw", **translated}, {}
    stated = set()
    known = _PIPELINE | _SOURCE | _DATASET | _LOADER | _IGNORED | set(_REFUSED) | _OWN
    for name, value in keywords.items():
        _refuse_unknown(name, known, "load() got the unknown keyword")
        # A DataLoader's timeout of 0 is its default.
        if (
            value is None
            or name in _IGNORED
            or name in TARGETS
            or (name == "timeout" and value == 0)
        ):
            continue
        if name in _REFUSED:
            raise ConfigError(f"load() takes no {name}: {_REFUSED[name]}")
        if name in _LOADER:
            options[name] = value
        elif name in _PIPELINE:
            if name in ("transforms", "views", "batch_transforms") and translated.get(name):
                raise ConfigError(f"the transform gives {name} already; give one or the other")
            pipeline[name] = value
            stated.add(name)
        elif name == "data_ratio":
            if len(others) != 1:
                raise ConfigError("data_ratio is the share of one second dataset, from mix_with=")
            settings[1][name] = value
        else:
            settings[0][name] = value
    datasets: dict[str, Any] = {}
    pipeline["sources"] = [
        _source(each, place, None if is_remote else datasets)
        for each, place in zip(settings, places, strict=True)
    ]
    # Copies, as the caller may change its own for another loader.
    datasets = plain_copy(datasets)
    return Arguments(datasets, pipeline, options, stated)
