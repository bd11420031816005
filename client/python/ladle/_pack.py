"""Writes shards from Python, by sending records to `ladle pack` through a pipe.

This side only says what each value is. The command checks and converts the images, numbers the
classes, shuffles, and publishes the shards; core/tools/pack/piped_input.h describes what it reads.
"""

import contextlib
import os
import re
import struct
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from ladle._config import config_text
from ladle._errors import DataError
from ladle._server_process import Path, find_program, reason_in
from ladle._wire import field, varint

_IMAGE, _LABEL, _NAME = "image/encoded", "image/class/label", "image/filename"
_LENGTH = struct.Struct("<Q")
_END = _LENGTH.pack(0)
# A length that the command refuses. Merely closing the pipe would not stop it while a forked
# process, such as a DataLoader's worker, holds a copy.
_ABORT = _LENGTH.pack(2**64 - 1)
_CLEAN_UP_SECONDS = 10
_BYTES = (bytes, bytearray, memoryview)
# Pillow would clip these when it converts them.
_DEEP_MODES = ("I", "F")

Fields = dict[str, list[Any]]


def _feature(key: str, values: list[Any]) -> bytes:
    """A tf.train.Feature, whose fields 1, 2 and 3 are lists of bytes, floats and integers."""
    if not values:
        return b""
    if all(isinstance(each, bytes) for each in values):
        return field(1, b"".join(field(1, each) for each in values))
    if any(isinstance(each, bytes) for each in values):
        raise ValueError(f"{key!r} holds both text and numbers")
    if any(isinstance(each, float) for each in values):
        return field(2, field(1, np.array(values, "<f4").tobytes()))
    if min(values) < -(2**63) or max(values) >= 2**63:
        raise ValueError(f"{key!r} holds an integer of over 64 bits; give it as text")
    return field(3, field(1, b"".join(map(varint, values))))


def _example(fields: Fields) -> bytes:
    entries = (field(1, k.encode()) + field(2, _feature(k, v)) for k, v in fields.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def _add(fields: Fields, key: str, value: Any) -> None:
    """Flattens lists and joins the keys of nested dicts with slashes, as TFDS does."""
    if isinstance(value, str | os.PathLike):
        fields.setdefault(key, []).append(os.fspath(value).encode(errors="surrogateescape"))
    elif isinstance(value, _BYTES):
        fields.setdefault(key, []).append(bytes(value))
    elif isinstance(value, int | float):
        fields.setdefault(key, []).append(value)
    elif hasattr(value, "tolist") and not isinstance(value, np.longdouble):
        _add(fields, key, value.tolist())
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            _add(fields, f"{key}/{name}", inner)
    elif isinstance(value, Sequence):
        if not value:
            fields.setdefault(key, [])
        for each in value:
            if each is None:
                raise ValueError(f"{key!r} holds a list with None in it")
            _add(fields, key, each)
    elif value is not None:
        raise ValueError(
            f"{key!r} holds a {type(value).__name__}; give numbers, text, bytes, or lists or dicts "
            "of those"
        )


def _pixels_as_pnm(image: Any) -> bytes:
    """PNM is bare pixels after a header, so the command does the compressing, on all cores."""
    if hasattr(image, "convert"):
        if image.mode.startswith(_DEEP_MODES):
            raise ValueError(f"the image has mode {image.mode}; give it 8 bits a sample")
        # By way of RGBA, a palette with transparency converts without a warning.
        image = image.convert("RGBA" if image.mode == "P" else "RGB")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise ValueError(
            f"the image is {pixels.dtype} of shape {np.shape(image)}; give encoded bytes, a path, "
            "a Pillow image, or uint8 of shape (height, width) or (height, width, 1, 3 or 4)"
        )
    height, width, channels = pixels.shape
    header = f"P{5 if channels == 1 else 6} {width} {height} 255\n"
    return header.encode() + pixels[..., :3].tobytes()


def _image_and_path(image: Any) -> tuple[bytes, Any]:
    # This is how Hugging Face's datasets give an image that they have not decoded.
    if isinstance(image, Mapping):
        content, path = image.get("bytes"), image.get("path")
        return _image_and_path(path) if content is None else (bytes(content), None)
    if image is None:
        raise ValueError("its image is None")
    if isinstance(image, _BYTES):
        return bytes(image), None
    if isinstance(image, str | os.PathLike):
        with open(image, "rb") as file:
            return file.read(), image
    return _pixels_as_pnm(image), None


def _fields_of(record: Any, image_key: str, label_key: str | None) -> Fields:
    if not isinstance(record, Mapping):
        raise ValueError(f"it is a {type(record).__name__}; give a dict with the key {image_key!r}")
    if image_key not in record:
        raise ValueError(f"it has no {image_key!r}; set image_key to one of {list(record)}")
    fields: Fields = {}
    for key, value in record.items():
        if key not in (image_key, label_key):
            _add(fields, str(key), value)
    if label_key in record:
        fields.pop(_LABEL, None)
        _add(fields, _LABEL, record[label_key])
    encoded, path = _image_and_path(record[image_key])
    if _NAME not in fields:
        _add(fields, _NAME, path)
    return fields | {_IMAGE: [encoded]}


def _messages(records: Iterable[Any], image_key: str, label_key: str | None) -> Iterator[bytes]:
    keys: list[Any] = []
    label_was_seen = label_key is None
    for index, record in enumerate(records):
        try:
            example = _example(_fields_of(record, image_key, label_key or "label"))
        except (ValueError, OSError) as error:
            raise DataError(f"record {index}: {error}") from error
        keys = list(record)
        label_was_seen |= label_key in keys
        yield _LENGTH.pack(len(example)) + example
    if keys and not label_was_seen:
        raise DataError(f"no record has {label_key!r}; set label_key to one of {keys}")
    yield _END


def _send(messages: Iterator[bytes], process: "subprocess.Popen[bytes]") -> None:
    """Returns once the command has ended. It has published nothing if this raises."""
    assert process.stdin is not None
    try:
        for message in messages:
            try:
                process.stdin.write(message)
            except BrokenPipeError:
                break  # The command has failed, and its log says why.
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
    except BaseException:
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(_ABORT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_CLEAN_UP_SECONDS)
        raise
    else:
        process.wait()
    finally:
        process.kill()
        process.wait()


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _in_our_words(message: str) -> str:
    message = re.sub(r"--(skip-bad|overwrite)\b", r"\1=True", message)
    message = message.replace("skip-bad=", "skip_bad=")
    message = message.replace("`ladle check` lists all bad images, and ", "")
    return re.sub(r"--(classes|name|shards|seed|settings)\b", r"`\1`", message)


def pack(
    records: Iterable[Mapping[str, Any]],
    folder: Path,
    *,
    name: str = "train",
    image_key: str = "image",
    label_key: str | None = None,
    classes: Sequence[str] | None = None,
    shards: int = 0,
    seed: int = 0,
    skip_bad: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
    program: Path | None = None,
) -> int:
    """Writes records as shuffled shards, and returns how many it wrote.

    The records are read once, one at a time. If anything fails, no shard appears and none is
    replaced. Until the end, the folder needs room for the records twice.

    Args:
        records: A dict for each image. Keys besides the image and the label become fields, which
            may hold numbers, text, bytes, or lists, arrays or dicts of those.
        folder: Where the shards go.
        name: How their names start, which is also their `split`.
        image_key: The key of the image: encoded bytes, a path, a Pillow image, or a uint8 array
            with any channels last.
        label_key: The key of the class, as a number or a name, or of a list of those. By default
            "label", which unlabeled records leave out.
        classes: The names of the classes in order. By default the labels' names, sorted.
        shards: How many. 0 makes each about 128 MB.
        seed: Decides the order.
        skip_bad: Leaves out images that cannot be decoded, with a warning.
        overwrite: Replaces earlier shards of that name.
        settings: A dataset's keys that say how to decode images, such as `value_range`.
        program: The server's executable, found by default as `serve` finds it.
    """
    flags = [f"--name={name}", f"--shards={shards}", f"--seed={seed}"]
    flags += ["--skip-bad"] * skip_bad + ["--overwrite"] * overwrite
    if settings:
        flags.append(f"--settings={config_text(settings)}")
    with (
        tempfile.NamedTemporaryFile() as class_list,
        tempfile.TemporaryFile() as report,
        tempfile.TemporaryFile() as log,
    ):
        if classes is not None:
            names = [str(each) for each in classes]
            if wrong := [each for each in names if not each.strip() or "\n" in each]:
                raise DataError(f"the class name {wrong[0]!r} is not one line of text")
            class_list.write("\n".join(names).encode())
            class_list.flush()
            flags.append(f"--classes={class_list.name}")
        process = subprocess.Popen(
            [program or find_program(), "pack", *flags, "--", "-", folder],
            stdin=subprocess.PIPE,
            stdout=report,
            stderr=log,
            # Ctrl-C is for this process, which then has the command clean up.
            start_new_session=True,
        )
        _send(_messages(records, image_key, label_key), process)
        said = _text_of(report)
        written = re.search(r": (\d+) records in \d+ shards", said)
        if process.returncode != 0 or written is None:
            reason = reason_in(_text_of(log)) or f"it ended with status {process.returncode}"
            raise DataError(_in_our_words(reason))
    if left_out := re.findall(r"^left out: (.*)$", said, re.MULTILINE):
        warnings.warn(f"bad records left out: {len(left_out)}; first {left_out[0]}", stacklevel=2)
    return int(written[1])
