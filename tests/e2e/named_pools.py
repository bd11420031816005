"""A pool of files whose keys and class names try to be more than text."""

import numpy as np

from files import dot
from support import pipeline, write_config

NAMES = [
    "=1+1",
    "007",
    'say "cheese", ok',
    "</script><script>document.title='hacked'</script>",
    "\x1b[2J\x9b31mred",
    "café 猫",
    "plain",
]
STEMS = [
    "=cmd|' C calc'!A0",
    "+1",
    "-2",
    "@SUM(A1)",
    "'quoted",
    " blank",
    "line\nbreak",
    'a"b,c;=d',
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    "猫",
    *(f"photo{i}" for i in range(29)),
]
KEYS = sorted(f"{stem}.png" for stem in STEMS)


def write_named_pool(folder):
    """A config with `pool`, whose record i is KEYS[i] and all of value 5 i, and `labeled`."""
    (folder / "pool").mkdir()
    for i, key in enumerate(KEYS):
        (folder / "pool" / key).write_bytes(dot(5 * i))
    (folder / "labeled.png").write_bytes(dot(0))
    (folder / "names.txt").write_text("".join(f"{name}\n" for name in NAMES))
    rows = "".join(f"labeled.png\t{label}\n" for label in range(len(NAMES)))
    (folder / "labeled.txt").write_text(rows)
    datasets = {
        "pool": {"input_path": "pool", "labels_dir": "labels"},
        "labeled": {"input_path": "labeled.txt", "classes_from": "names.txt"},
    }
    sources = [{"dataset": "labeled"}, {"dataset": "pool", "labels": {"version": "first"}}]
    return write_config(folder, datasets, {"student": pipeline("", 4, sources=sources)})


def top_of(probabilities, scored):
    """Each record's label and confidence, with -1 and NaN for those that are not `scored`."""
    label, confidence = np.full(len(KEYS), -1), np.full(len(KEYS), np.nan, np.float32)
    label[scored], confidence[scored] = (
        probabilities[scored].argmax(1),
        probabilities[scored].max(1),
    )
    return label, confidence
