"""Ladle's protobuf messages.

They are built from descriptors at import, because generated modules refuse protobuf runtimes older
than their generator, and the trainer's framework decides the runtime. The pool is private, so no
name can clash with that framework's.
"""

from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any

_pool = descriptor_pool.DescriptorPool()
_compiled = resources.files("ladle").joinpath("schema.binpb").read_bytes()
_classes: dict[str, Any] = {}


def _make_classes(descriptors: Mapping[str, Any]) -> None:
    """Old runtimes crash on reading a field whose message has no class yet, or no longer."""
    for descriptor in descriptors.values():
        _classes[descriptor.full_name] = message_factory.GetMessageClass(descriptor)
        _make_classes(descriptor.nested_types_by_name)


for _file in descriptor_pb2.FileDescriptorSet.FromString(_compiled).file:
    _make_classes(_pool.AddSerializedFile(_file.SerializeToString()).message_types_by_name)


def _message(name: str) -> Any:
    return _classes[f"ladle.v1.{name}"]


DeleteLabelVersionRequest = _message("DeleteLabelVersionRequest")
DescribePipelineRequest = _message("DescribePipelineRequest")
ExplainRowRequest = _message("ExplainRowRequest")
ListLabelVersionsRequest = _message("ListLabelVersionsRequest")
ListLabelVersionsResponse = _message("ListLabelVersionsResponse")
ListPipelinesRequest = _message("ListPipelinesRequest")
ListPipelinesResponse = _message("ListPipelinesResponse")
PipelineDescription = _message("PipelineDescription")
Plan = _message("Plan")
ReadLabelsRequest = _message("ReadLabelsRequest")
ReadLabelsResponse = _message("ReadLabelsResponse")
SharedMemoryOffer = _message("SharedMemoryOffer")
RenderRowRequest = _message("RenderRowRequest")
RenderRowResponse = _message("RenderRowResponse")
RowGeometry = _message("RowGeometry")
RowExplanation = _message("RowExplanation")
StreamBatchesRequest = _message("StreamBatchesRequest")
StreamBatchesResponse = _message("StreamBatchesResponse")
Switch = _message("Switch")
SwitchPipelineRequest = _message("SwitchPipelineRequest")
WriteCorrectionsRequest = _message("WriteCorrectionsRequest")
WriteCorrectionsResponse = _message("WriteCorrectionsResponse")
WriteLabelsRequest = _message("WriteLabelsRequest")
WriteLabelsResponse = _message("WriteLabelsResponse")


def enum_numbers(enum: str, prefix: str) -> dict[str, int]:
    """By the names that a config has for them."""
    values = _pool.FindEnumTypeByName(f"ladle.v1.{enum}").values
    return {value.name.removeprefix(prefix).lower(): value.number for value in values}


_LABEL_KINDS = {number: name for name, number in enum_numbers("LabelKind", "LABEL_KIND_").items()}
# NumPy's name for each DataType.
DTYPE_NAMES: dict[int, str] = {
    number: name for name, number in enum_numbers("DataType", "DATA_TYPE_").items()
}


def field_names(message: str) -> list[str]:
    return list(_message(message).DESCRIPTOR.fields_by_name)


def with_fields_as_bytes(message: Any, packed: Collection[str], keep: Collection[str]) -> Any:
    """A class that parses the same bytes as `message`, but only the fields that are named.

    A `packed` list of fixed-width numbers lies on the wire just as a field of bytes would. Read as
    one, it becomes an array at once, where protobuf would convert number after number.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{message.__name__}.bytes", syntax="proto3")
    twin = file.message_type.add(name=f"{message.__name__}AsBytes")
    original = descriptor_pb2.DescriptorProto()
    message.DESCRIPTOR.CopyToProto(original)
    for field in original.field:
        if field.name in packed:
            field.type, field.label = field.TYPE_BYTES, field.LABEL_OPTIONAL
        if field.name in packed or field.name in keep:
            twin.field.append(field)
    made = _pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(made.message_types_by_name[twin.name])


def as_dict(message: Message) -> dict[str, Any]:
    """Python's own types throughout, where protobuf's JSON would make 64-bit integers text."""
    result: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            continue
        if field.enum_type is not None and field.enum_type.name == "LabelKind":
            result[field.name] = _LABEL_KINDS.get(value, value)
        elif field.message_type is None:
            result[field.name] = value if isinstance(value, int | float | str) else list(value)
        else:
            result[field.name] = as_dict(value)
    return result
