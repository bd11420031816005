"""Writes the manual's reference pages from the comments in the .proto files."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `./dev format` from the comments in proto/. Edit those. -->"
CONFIG_FILES = ["config", "dataset", "labels", "annotations"]
OP_FILES = ["geometry", "color", "policies", "scenes", "tensors", "fields"]

OPS_INTRODUCTION = """\
Pixels are RGB, from 0 to 255. A size is `[height, width]`, or one value for a square. A colour is
one value for all channels, or three. A single value stands for a list of one, and an op without
arguments may be written as its bare name. [transforms.md](transforms.md) says which op to choose.
"""

# Positions in descriptor.proto, by which comments are found.
_SYNTAX, _MESSAGES, _ENUMS, _MEMBERS, _NESTED_ENUMS = 12, 4, 5, 2, 4


def _snake(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class _File:
    def __init__(self, proto: FileDescriptorProto) -> None:
        self.proto = proto
        self._comments = {
            tuple(place.path): place.leading_comments or "".join(place.leading_detached_comments)
            for place in proto.source_code_info.location
        }

    def comment(self, *path: int) -> str:
        return re.sub(r"(?m)^ ", "", self._comments.get(path, "")).strip()

    def member(self, path: Sequence[int], position: int) -> str:
        """The comment on a field or an enum value, on one line."""
        return " ".join(self.comment(*path, _MEMBERS, position).split())

    def messages(self) -> Iterator[tuple[DescriptorProto, tuple[int, int]]]:
        return ((message, (_MESSAGES, i)) for i, message in enumerate(self.proto.message_type))

    def message(self, message: DescriptorProto, path: Sequence[int], heading: str) -> list[str]:
        rows = [
            f"| `{field.name}` | {_type_of(field)} | {self.member(path, i)} |"
            for i, field in enumerate(message.field)
        ]
        blocks = [heading, self.comment(*path)]
        if rows:
            blocks.append("\n".join(["| Key | Type | Meaning |", "|---|---|---|", *rows]))
        for i, enum in enumerate(message.enum_type):
            blocks += [f"`{_snake(enum.name)}`:", self.values(enum, (*path, _NESTED_ENUMS, i))]
        return blocks

    def values(self, enum: EnumDescriptorProto, path: Sequence[int]) -> str:
        lines = []
        for i, value in enumerate(enum.value):
            name = value.name.lower().removeprefix(_snake(enum.name) + "_")
            meaning = self.member(path, i)
            if name != "unspecified":
                lines.append(f"- `{name}`: {meaning}" if meaning else f"- `{name}`")
        return "\n".join(lines)

    def enums(self) -> list[str]:
        return [
            block
            for i, enum in enumerate(self.proto.enum_type)
            for block in (
                f"### {_snake(enum.name)}",
                self.comment(_ENUMS, i),
                self.values(enum, (_ENUMS, i)),
            )
        ]


def _type_of(field: FieldDescriptorProto) -> str:
    if field.type_name.endswith("Entry"):
        return "map by name"
    scalars = {field.TYPE_DOUBLE: "number", field.TYPE_BOOL: "boolean", field.TYPE_STRING: "text"}
    name = _snake(field.type_name.rpartition(".")[2]) or scalars.get(field.type, "integer")
    return f"list of {name}" if field.label == field.LABEL_REPEATED else name


def _load() -> dict[str, _File]:
    with tempfile.NamedTemporaryFile() as compiled:
        flags = ["--include_imports", "--include_source_info", f"-o{compiled.name}"]
        subprocess.run(["protoc", *flags, "ladle/v1/config.proto"], cwd=ROOT / "proto", check=True)
        files = FileDescriptorSet.FromString(compiled.read()).file
    return {Path(proto.name).stem: _File(proto) for proto in files}


def _ops_page(files: dict[str, _File]) -> list[str]:
    transform = files["transforms"].proto.message_type[0]
    ops = {field.type_name.rpartition(".")[2]: field.name for field in transform.field}
    blocks = ["# Op reference", NOTICE, OPS_INTRODUCTION.strip()]
    for file in (files[name] for name in [*OP_FILES, "transforms"]):
        blocks.append(f"## {file.comment(_SYNTAX)}")
        for message, path in file.messages():
            if message.name in ops:
                blocks += file.message(message, path, f"### `{ops[message.name]}`")
            elif message is not transform:
                blocks += file.message(message, path, f"### A {_snake(message.name)}")
    return [*blocks, "## Shared values", *files["types"].enums()]


def _config_page(files: dict[str, _File]) -> list[str]:
    file = files["config"]
    blocks = ["# Config reference", NOTICE, file.comment(_SYNTAX)]
    for part in (files[name] for name in CONFIG_FILES):
        for message, path in part.messages():
            blocks += part.message(message, path, f"## {message.name}")
    return [*blocks, "## Values", *file.enums()]


def pages() -> dict[Path, str]:
    files = _load()
    contents = {"op-reference.md": _ops_page(files), "config-reference.md": _config_page(files)}
    return {
        ROOT / "docs/reference" / name: "\n\n".join(filter(None, blocks)) + "\n"
        for name, blocks in contents.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
