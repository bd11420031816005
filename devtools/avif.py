"""Writes AVIF images with the environment's libavif, which its Pillow was built without."""

import ctypes
import sys
from pathlib import Path

from PIL import Image

_YUV444 = 1


class _Rgba(ctypes.Structure):
    """libavif's avifRGBImage."""

    _fields_ = (
        ("settings", ctypes.c_uint32 * 11),
        ("pixels", ctypes.c_char_p),
        ("row_bytes", ctypes.c_uint32),
    )


class _Bytes(ctypes.Structure):
    """libavif's avifRWData."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


def encode(image: Image.Image, bits: int = 8) -> bytes:
    """With full chroma, at libavif's default quality."""
    library = ctypes.CDLL(str(Path(sys.prefix, "lib", "libavif.so")))
    library.avifImageCreate.restype = library.avifEncoderCreate.restype = ctypes.c_void_p
    planes = ctypes.c_void_p(library.avifImageCreate(*image.size, bits, _YUV444))
    encoder = ctypes.c_void_p(library.avifEncoderCreate())
    rgba, encoded = _Rgba(), _Bytes()
    try:
        library.avifRGBImageSetDefaults(ctypes.byref(rgba), planes)
        rgba.settings[2] = 8  # The depth of `pixels`.
        rgba.pixels, rgba.row_bytes = image.convert("RGBA").tobytes(), 4 * image.width
        result = library.avifImageRGBToYUV(planes, ctypes.byref(rgba))
        if result := result or library.avifEncoderWrite(encoder, planes, ctypes.byref(encoded)):
            raise RuntimeError(f"libavif failed with result {result}")
        return ctypes.string_at(encoded.data, encoded.size)
    finally:
        library.avifRWDataFree(ctypes.byref(encoded))
        library.avifEncoderDestroy(encoder)
        library.avifImageDestroy(planes)
