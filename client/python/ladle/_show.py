"""Draws a batch as HTML. The server makes the pictures, so this needs no image library."""

import base64
import html
import os
import re
import tempfile
from collections.abc import Sequence

from ladle import _describe, _notebook, _schema
from ladle._errors import ConfigError
from ladle._replicas import Replicas
from ladle._schema import Message

_FIGURE = (
    '<figure style="display:inline-block;vertical-align:top;margin:4px;text-align:center">{}'
    '<figcaption style="font:12px sans-serif;width:0;min-width:100%;overflow-wrap:anywhere">{}'
    "</figcaption></figure>\n"
)
_PICTURE = (
    '<img src="data:image/png;base64,{}" title="{}" style="display:inline;height:128px;margin:1px">'
)


def _caption(label: str, classes: Sequence[str]) -> str:
    """The server writes a label as "3", or a row of targets as "{3: 0.7, 5: 0.3}"."""
    if label == "-1":
        return "no label"

    def name(number: re.Match[str]) -> str:
        return classes[int(number[0])] if int(number[0]) < len(classes) else number[0]

    return re.sub(r"^\d+$|\d+(?=: )", name, label.strip("{}"))


def _figure(replicas: Replicas, row: Message, classes: Sequence[str]) -> str:
    told = _schema.RowExplanation.FromString(_describe.first_answer(replicas, "ExplainRow", row))
    if told.source < 0:
        return ""
    pictures = ""
    for view in () if told.error else told.views:
        request = _schema.RenderRowRequest(of=row, view=view.name)
        answer = _describe.first_answer(replicas, "RenderRow", request)
        png = base64.b64encode(_schema.RenderRowResponse.FromString(answer).png).decode()
        title = f"{view.name}: record {told.index} of {told.dataset}"
        pictures += _PICTURE.format(png, html.escape(title))
    caption = html.escape(told.error or _caption(told.label, classes))
    return _FIGURE.format(pictures or '<div style="width:256px"></div>', caption)


def show(
    replicas: Replicas,
    description: Message,
    batch: Message,
    rows: int,
    path: str | os.PathLike[str] | None,
) -> None:
    """`batch` is an ExplainRowRequest without its row."""
    if rows < 1:
        raise ConfigError(f"rows is {rows}; it must be at least 1")
    if path is not None and not os.fspath(path).lower().endswith((".html", ".htm")):
        raise ConfigError(f"show() writes HTML, so {path} must end in .html")
    held = next(each.shape[0] for each in description.tensors if each.name == "index")
    page = ""
    # Evenly spread, since the rows are ordered by source. An evaluation's padding comes last.
    count = min(rows, held)
    for i in range(count):
        batch.row = i * held // count if description.plan.pipeline.is_training else i
        page += _figure(replicas, batch, description.classes)
    if path is None and _notebook.display(page):
        return
    if path is None:
        descriptor, path = tempfile.mkstemp(".html", "ladle-batch-")
        os.close(descriptor)
        print(f"the batch is drawn in {path}")
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'<!DOCTYPE html>\n<meta charset="utf-8">\n{page}')
