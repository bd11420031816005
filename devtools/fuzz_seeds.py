"""Writes a small sound file of each kind that Ladle parses, for the fuzzers to start from."""

import gzip
import json
import struct
import sys
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow
from PIL import Image

from devtools import array_record, avif, images, manual, tars, tfrecord
from devtools.annotation_files import voc_xml

TEXTS = {
    "map": 'path\tclass\n.../a.jpg\t1\n"b c.zip@/d.png"\t0\n',
    "table-csv": 'Birds\nid,label,text,weight\n007,wren,"a ""b"",\nc",0.5\n8,owl,,NaN\n',
    "table-jsonl": '{"id": 7, "labels": ["a", "b"], "box": {"x": [0.5, 1]}}\n{"labels": []}\n',
    "corrections": "key;label;correction\n'007;owl;wren\na;1;\nb;2;exclude\nc;1;name:3\n",
    "card": "---\nconfigs:\n- config_name: a\n  default: true\n  data_files:\n"
    "  - {split: train, path: [a/**]}\n- {config_name: b, data_dir: b}\n---\n# Birds\n",
    "label-map-csv": "1,cat\n2,dog\n",
    "label-map-pbtxt": "item { id: 1 name: 'cat' display_name: 'Cat' }\n",
    "tokens": "# read\n0123456789abcdef0123456789abcdef\n",
    "fields": json.dumps({"a": [{"b": 1}, {"b": -2.5}], "c": "café", "d": [True, None], "e": []}),
    "brace-list": "a-{08..10}.tar, {train,val}/*",
    "timm-config": "rand-m9-n3-p0.7-mstd0.5-mmax12-inc1-tweights",
    "coco": '{"info": {"a": ["\\""]}, "images": [{"id": 1, "file_name": "a.jpg", "width": 6}], '
    '"categories": [{"id": 2, "name": "cat"}], "annotations": ['
    + ", ".join(
        f'{{"image_id": 1, "category_id": 2, "bbox": [0, 1, 2.5, "3"], "segmentation": {shape}}}'
        for shape in (
            "[[0, 0, 5.5, 1, 2, 7], [-1, 2, 3, 3, 1, 5]]",
            '{"size": [6, 6], "counts": [4, 20, 12]}',
            '{"size": [6, 6], "counts": "4d0<"}',
        )
    )
    + "]}",
    "yolo-config": "path: .\ntrain: [a, b.txt]\nval: c\nnc: 2\nnames: {0: cat, 1: dog}\n",
    "yolo-labels": "0 0.5 0.5 0.25 0.25\r\n1 0 0 1 0 1 1 0.75\n",
    "voc": voc_xml(6, 6, ("cat", [1, 1, 4.5, 6], 1)).decode(),
    "address": "[::1]:50051",
    "cntk": "reader = [ readerType = ImageReader; file = map.txt\n"
    "features = [ width = 8; height = 8; channels = 3; cropType = Center ]\n"
    "labels = [ labelDim = 2 ] ]\n",
    "overrides": json.dumps({"transforms": [{"resize": {"size": 8}}, "rand_augment"]}),
}


def write_images(folder: Path) -> None:
    photo = images.photo(0, 19, 35)
    turned = Image.Exif()
    turned[0x0112] = 6
    for kind in ("PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM"):
        (folder / kind).write_bytes(images.encode(photo, kind))
    (folder / "AVIF").write_bytes(avif.encode(photo))
    for subsampling in range(3):
        jpeg = images.encode(photo, subsampling=subsampling, exif=turned)
        (folder / f"jpeg-{subsampling}").write_bytes(jpeg)
    (folder / "progressive").write_bytes(images.encode(photo, progressive=True))
    for mode in ("1", "P", "F", "RGBA", "CMYK", "YCbCr"):
        tiff = images.encode(photo.convert(mode), "TIFF", compression="packbits")
        (folder / f"tiff-{mode}").write_bytes(tiff)
    for mode in ("1", "L", "P", "LA"):
        (folder / f"png-{mode}").write_bytes(images.encode(photo.convert(mode), "PNG"))
    masked = bytearray(images.encode(photo.convert("RGBA"), "BMP"))
    masked[30] = 3  # The first three pixels become the masks of the colours.
    (folder / "bmp-with-masks").write_bytes(masked)
    (folder / "cmyk").write_bytes(images.encode(photo.convert("CMYK")))


def write_archives(folder: Path, example: bytes) -> None:
    key = "long/" * 25 + "a"
    sample = {f"{key}.jpg": b"pixels", f"{key}.cls": b"1", f"{key}.json": b'{"a": [NaN, "b"]}'}
    for dialect in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        (folder / f"tar-{dialect}").write_bytes(tars.tar_of(sample, dialect))
    for group_size, compression in enumerate(("zstd", "brotli", "snappy", None), 1):
        shard = array_record.shard_of([example] * 4, group_size, compression)
        (folder / f"array-record-{compression}").write_bytes(shard)
        data = array_record.chunk_data([example], compression)
        (folder / f"chunk-{compression}").write_bytes(bytes([1, len(example)]) + data)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    write_images(folder)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    for i, block in enumerate(manual.blocks("yaml")):
        (folder / f"yaml-{i}").write_text(block)
    example = tfrecord.example({"image": b"pixels", "label": [1, -1], "probabilities": [0.5, 0.5]})
    (folder / "example").write_bytes(example)
    kept = (b"label", b"33", b"\x08\0\0\0" + bytes(8))
    (folder / "kept").write_bytes(b"".join(len(p).to_bytes(4, "little") + p for p in kept))
    tfrecord.write_shard(folder / "shard", [example] * 3)
    shard = (folder / "shard").read_bytes()
    (folder / "gzip").write_bytes(gzip.compress(shard) * 2)
    (folder / "zlib").write_bytes(zlib.compress(shard))
    write_archives(folder, example)
    table = struct.pack("<4Q", 1, 40, 2, 0) + struct.pack("<4I", 1, 0, 2, 0)
    (folder / "packed-index").write_bytes(b"LADLEIX1" + table)
    # A header of 7 bytes: format 1, one record, in one shard. Then that record's identity.
    (folder / "record-list").write_bytes(b"\7\x08\1\x18\1\x2a\1\1" + bytes(11))
    (folder / "snappy").write_bytes(pyarrow.compress(shard * 600, "snappy", asbytes=True))
    # A MaskRow of 2x4 pixels, with its runs and its confidences.
    planes = (pyarrow.compress(p, "zstd", asbytes=True) for p in (b"\0\1\2\0\2\2\1\1", b"0" * 8))
    fields = (bytes([tag, len(plane)]) + plane for tag, plane in zip(b":J", planes, strict=True))
    (folder / "mask-row").write_bytes(b"\x08\x02\x10\x04" + b"".join(fields))
    np.save(folder / "images", np.zeros((2, 3, 4), ">f4", "F"))
    np.save(folder / "names", np.array(["cat", "dog"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
