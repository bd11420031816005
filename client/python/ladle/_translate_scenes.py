"""What torchvision's transforms for detection and segmentation become."""

from collections.abc import Mapping
from typing import Any

from ladle._translate_torchvision import add_resizing
from ladle._translation import Op, RefusedError, Rule, Rules, Translation, floats, integers

# After these all images have one size, as they have after a `resize` to a `size`.
_FIXING = {"random_resized_crop", "center_crop", "random_crop", "fixed_size_crop"}
_VARYING = {
    "resize",
    "random_resize",
    "random_shortest_size",
    "scale_jitter",
    "random_zoom_out",
    "random_iou_crop",
}


def _sets_size(op: Op) -> bool:
    ((name, arguments),) = op.items()
    inner = arguments if name == "compose" else arguments.get("transforms", ())
    return name in _FIXING | _VARYING or any(map(_sets_size, inner))


def _one_size(ops: list[Op]) -> list[int] | None:
    """The height and width of every result. None also where a random choice leaves them open."""
    sizing = [op for op in ops if _sets_size(op)]
    if not sizing:
        return None
    ((name, arguments),) = sizing[-1].items()
    if name in _FIXING or (name == "resize" and arguments.keys() & {"size", "fit"} == {"size"}):
        return [arguments["size"][0], arguments["size"][-1]]
    return None


def pad_batch_for(chains: list[list[Op]], detection: Mapping[str, Any]) -> dict[str, Any] | None:
    """The `pad_batch` that views with these ops need, if any."""
    sizes = [size for size in map(_one_size, chains) if size]
    if len(sizes) < len(chains):
        return {}
    # Without it, each row would carry a whole image for each of its unused slots.
    if detection.get("include_mask") and "mask_crop_size" not in detection:
        return {"max_size": [max(sides) for sides in zip(*sizes, strict=True)]}
    return None


def _random_resize(t: Any, into: Translation) -> None:
    # torchvision never draws its max_size.
    add_resizing(t, into, "random_resize", shorter_side=[int(t.min_size), int(t.max_size) - 1])


def _random_shortest_size(t: Any, into: Translation) -> None:
    add_resizing(
        t, into, "random_shortest_size", min_size=integers(t.min_size), max_size=t.max_size
    )


def _scale_jitter(t: Any, into: Translation) -> None:
    # torchvision holds the image's height against the second of these.
    size = integers(t.target_size)[::-1]
    add_resizing(t, into, "scale_jitter", size=size, scale=floats(t.scale_range))


def _random_zoom_out(t: Any, into: Translation) -> None:
    sides, fill = floats(t.side_range), into.fill_of(t.fill)
    into.add("random_zoom_out", side_range=sides, probability=float(t.p), fill=fill)


def _random_iou_crop(t: Any, into: Translation) -> None:
    into.need_boxes()
    into.add(
        "random_iou_crop",
        scale=floats([t.min_scale, t.max_scale]),
        ratio=floats([t.min_aspect_ratio, t.max_aspect_ratio]),
        overlaps=[min(each, 1) for each in floats(t.options)],
        trials=int(t.trials),
    )


def _photometric_distort(t: Any, into: Translation) -> None:
    ranges = {
        name: floats(getattr(t, name)) for name in ("brightness", "contrast", "saturation", "hue")
    }
    into.add(
        "random_photometric_distort",
        **ranges,
        probability=float(t.p),
        pillow_hue=into.dtype is None or None,
    )


def _convert_box_format(t: Any, into: Translation) -> None:
    name = getattr(t.format, "name", t.format).lower()
    if name not in ("xyxy", "xywh", "cxcywh"):
        raise RefusedError("Ladle has no rotated boxes; use XYXY, XYWH or CXCYWH")
    into.set_box_format(name)


def _object_detection(t: Any, into: Translation) -> None:
    """What a detector's `weights.transforms()` returns."""
    into.become_tensor()
    into.convert("float32", scale=True)


def _fixed_size_crop(t: Any, into: Translation) -> None:
    if t.padding_mode != "constant" or "segmentation" in into.targets:
        raise RefusedError("Ladle has it only for boxes, and with padding_mode='constant'")
    size = [int(t.crop_height), int(t.crop_width)]
    into.add_for_pillow("fixed_size_crop", size=size, fill=into.fill_of(t.fill))


_BY_NAME: dict[str, Rule] = {
    "RandomResize": _random_resize,
    "RandomShortestSize": _random_shortest_size,
    "ScaleJitter": _scale_jitter,
    "RandomZoomOut": _random_zoom_out,
    "RandomIoUCrop": _random_iou_crop,
    "RandomPhotometricDistort": _photometric_distort,
    "SanitizeBoundingBoxes": lambda t, into: into.add_on_boxes(
        "sanitize_boxes", min_size=float(t.min_size), min_area=float(getattr(t, "min_area", 1))
    ),
    # Ladle's boxes never leave the image.
    "ClampBoundingBoxes": lambda t, into: into.need_boxes(),
    "ConvertBoundingBoxFormat": _convert_box_format,
    "ObjectDetection": _object_detection,
}

RULES: Rules = {("torchvision", name): rule for name, rule in _BY_NAME.items()} | {
    # The presets in torchvision's references/ take these two from files that lie beside them.
    ("transforms", "FixedSizeCrop"): _fixed_size_crop,
    ("v2_extras", "PadIfSmaller"): lambda t, into: into.add(
        "pad_if_smaller", size=integers(t.size), fill=into.fill_of(t.fill)
    ),
}
