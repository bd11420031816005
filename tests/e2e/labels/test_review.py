"""`ladle labels show`, `diff` and `export`, and the page."""

import base64
import collections
import csv
import html.parser
import json
import re
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest

import ladle
from commands import output_of, run
from devtools import tfrecord
from devtools.manual import blocks
from files import dot
from named_pools import KEYS, NAMES, top_of, write_named_pool
from photo_trees import write_tree
from support import decode, write_config
from teachers import one_pass, predictions, publish

FIRST, SECOND = predictions(0, len(KEYS)), predictions(1, len(KEYS))
IN_FIRST, IN_SECOND = np.arange(4, len(KEYS)), np.arange(len(KEYS) - 3)
OLD_LABEL, OLD_CONFIDENCE = top_of(FIRST, IN_FIRST)
LABEL, CONFIDENCE = top_of(SECOND, IN_SECOND)
IN_BOTH = (LABEL >= 0) & (OLD_LABEL >= 0)
CHANGED = np.flatnonzero(IN_BOTH & (LABEL != OLD_LABEL))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    config = write_named_pool(tmp_path_factory.mktemp("named"))
    with ladle.serve(config) as server:
        publish(server, "first", FIRST[IN_FIRST], IN_FIRST)
        publish(server, "second", SECOND[IN_SECOND], IN_SECOND, top_k=2)
    return config


def labels(command, config, *arguments):
    return output_of("labels", command, config, "pool", *arguments)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def text_of(cell):
    return cell.removeprefix("'")


def read_page(path):
    """The page's data, as an HTML parser finds it."""

    class Parser(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)

        def handle_data(self, data):
            if data.startswith("{"):
                found.append(json.loads(data))

    tags, found = [], []
    Parser().feed(path.read_text())
    assert (tags.count("script"), tags.count("img")) == (2, 1)
    (data,) = found
    return data


def test_show_counts_by_class_and_confidence(config):
    text = labels("show", config, "second")
    bins = re.findall(r"(?m)^  \d\.\d\d-\d\.\d\d +(\d+)", text)
    assert list(map(int, bins)) == np.histogram(CONFIDENCE[IN_SECOND], 20, (0, 1))[0].tolist()
    rows = re.findall(r"(?m)^ +(\d+) +[\d.]+% +([\d.]+)  (\d) '", text)
    counts = collections.Counter(LABEL[IN_SECOND].tolist())
    assert [int(label) for *_, label in rows] == sorted(counts, key=lambda c: (-counts[c], c))
    for count, mean, label in rows:
        assert int(count) == counts[int(label)]
        assert float(mean) == pytest.approx(CONFIDENCE[int(label) == LABEL].mean(), abs=6e-4)
    assert "5 'café 猫'" in text
    assert "31mred" in text
    assert all(line.isprintable() for line in text.split("\n"))
    assert f"and {len(counts) - 2} more" in labels("show", config, "second", "--top", 2)


def test_diff_counts_and_exports_what_changed(config, tmp_path):
    text = labels("diff", config, "first", "second", "--export", tmp_path / "changed.csv")
    same = IN_BOTH.sum() - len(CHANGED)
    assert re.search(rf" {same}  same class\n +{len(CHANGED)}  changed class", text)
    assert re.search(r" 4  newly scored\n +3  dropped", text)
    before, after = OLD_CONFIDENCE[IN_BOTH], CONFIDENCE[IN_BOTH]
    assert f"{before.mean():.3f} -> {after.mean():.3f}; {(after > before).sum()} rose" in text
    flows = re.findall(r"(?m)^ +(\d+) +[\d.]+%  (\d) '.*' -> (\d) '", text)
    expected = collections.Counter(zip(OLD_LABEL[CHANGED], LABEL[CHANGED], strict=True))
    assert [((int(a), int(b)), int(count)) for count, a, b in flows] == sorted(
        expected.items(), key=lambda flow: (-flow[1], flow[0])
    )
    rows = read_csv(tmp_path / "changed.csv")
    assert [(text_of(row["key"]), int(row["old_label"]), int(row["label"])) for row in rows] == [
        (KEYS[i], OLD_LABEL[i], LABEL[i]) for i in np.flatnonzero(LABEL != OLD_LABEL)
    ]
    assert rows[0]["old_confidence"] == rows[-1]["confidence"] == rows[-1]["class_name"] == ""


def test_csv_keeps_text_as_text(config, tmp_path):
    labels("export", config, "second", tmp_path / "all.csv", "--unscored")
    rows = read_csv(tmp_path / "all.csv")
    assert list(rows[0]) == ["index", "key", "label", "class_name", "confidence", "correction"]
    assert [text_of(row["key"]) for row in rows] == KEYS
    assert [text_of(row["class_name"]) for row in rows] == [[*NAMES, ""][c] for c in LABEL]
    np.testing.assert_array_equal(np.float32([r["confidence"] or "nan" for r in rows]), CONFIDENCE)
    cells = {row[column] for row in rows for column in ("key", "class_name")}
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@ \t"))]
    assert {"'007", "''quoted.png", "photo1.png", "plain"} <= cells


def test_keys_that_look_like_numbers_or_dates_stay_text(serve, tmp_path):
    values = ["12", "1e5", "3-4", "1.50", "MAR1", "2 Sept", "12:30 pm", "TRUE", "5%", "(3)"]
    values.append("\N{FULLWIDTH EQUALS SIGN}x")
    words = ["12.jpg", "may", "e", "n01440764", "a/1"]
    records = [{"image/encoded": dot(0), "image/filename": key.encode()} for key in values + words]
    tfrecord.write_shard(tmp_path / "pool", map(tfrecord.example, records))
    config = write_config(tmp_path, {"pool": {"input_path": "pool", "labels_dir": "labels"}})
    publish(serve(config), "first", FIRST[: len(records)])
    labels("export", config, "first", tmp_path / "keys.csv")
    assert [row["key"] for row in read_csv(tmp_path / "keys.csv")] == [
        *(f"'{key}" for key in values),
        *words,
    ]


@pytest.mark.parametrize("version", ["first", "second"])
def test_parquet_has_the_columns_of_read_labels(serve, config, tmp_path, version):
    labels("export", config, version, tmp_path / "all.parquet", "--probabilities")
    table = pq.read_table(tmp_path / "all.parquet").to_pydict()
    client = ladle.Client(serve(config).address)
    columns = client.read_labels("pool", version, class_names=True, probabilities=True)
    assert list(table.items()) == [(name, values.tolist()) for name, values in columns.items()]


def test_an_export_takes_a_part(config, tmp_path):
    flags = ["--class", "=1+1", "--class", 1, "--min-confidence", 0.4, "--max-confidence", 0.8]
    labels("export", config, "second", tmp_path / "part.csv", "--probabilities", *flags)
    rows = read_csv(tmp_path / "part.csv")
    wanted = np.flatnonzero(np.isin(LABEL, [0, 1]) & (CONFIDENCE >= 0.4) & (CONFIDENCE <= 0.8))
    assert [int(row["index"]) for row in rows] == wanted.tolist() != []
    assert [int(row["classes_1"]) for row in rows] == SECOND[wanted].argsort()[:, -2].tolist()
    labels(
        "export", config, "second", tmp_path / "none.parquet", "--max-confidence", 0, "--no-keys"
    )
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 4)


def test_an_edited_file_is_not_replaced_unasked(config, tmp_path):
    (tmp_path / "mine.csv").write_text("hours of work")
    assert (
        "--overwrite"
        in run("labels", "export", config, "pool", "first", tmp_path / "mine.csv").stderr
    )
    assert (tmp_path / "mine.csv").read_text() == "hours of work"
    labels("export", config, "first", tmp_path / "mine.csv", "--overwrite")
    assert len(read_csv(tmp_path / "mine.csv")) == len(IN_FIRST)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "third"], "third"),
        (["export", "first", "labels.xlsx"], "must end in .csv or .parquet"),
        (["export", "first", "a.csv", "--class", "plian"], "unknown class 'plian'.*plain"),
        (["export", "first", "a.csv", "--class", "70"], "70 is outside 0 to 6"),
        (["show", "first", "--names", "other.txt"], "--names does not fit 'first'"),
    ],
)
def test_mistakes_are_refused(config, tmp_path, arguments, message):
    (tmp_path / "other.txt").write_text("\n".join(reversed(NAMES)))
    result = run("labels", arguments[0], config, "pool", *arguments[1:], cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(message, result.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["other.txt"]


def test_the_page_has_each_class_and_each_change(config, tmp_path):
    labels("show", config, "first", "second", "--html", tmp_path / "page.html")
    page = read_page(tmp_path / "page.html")
    assert sorted((c["label"], c["name"]) for c in page["classes"]) == list(enumerate(NAMES))
    for entry in page["classes"]:
        members = np.flatnonzero(entry["label"] == LABEL)
        shown = entry.get("least", []) + entry.get("most", [])[::-1]
        assert [each["index"] for each in shown] == members[CONFIDENCE[members].argsort()].tolist()
        assert (entry["count"], entry["was"]) == (len(members), (entry["label"] == OLD_LABEL).sum())
    changes = [
        (each["index"], change["from"]["label"], change["to"]["label"])
        for change in page["changes"]
        for each in change["examples"]
    ]
    assert sorted(changes) == [(i, OLD_LABEL[i], LABEL[i]) for i in CHANGED]
    for picture in page["pictures"]:
        assert picture["key"] == KEYS[picture["index"]]
        pixels = np.asarray(decode(base64.b64decode(picture["jpeg"])), int)
        assert np.abs(pixels - 5 * picture["index"]).max() <= 2


def test_a_page_of_many_classes_keeps_to_its_images_and_passes_over_damage(serve, tmp_path):
    records, classes = 3000, 21_000
    images = [dot(1)] * records
    images[1] = dot(1)[:-30]
    shard = ({"image/encoded": image} for image in images)
    tfrecord.write_shard(tmp_path / "pool", map(tfrecord.example, shard))
    config = write_config(tmp_path, {"pool": {"input_path": "pool", "labels_dir": "labels"}})
    rng = np.random.default_rng(0)
    label, confidence = rng.integers(1, 500, records), rng.uniform(0.3, 0.9, records)
    label[:50], confidence[1] = 0, 0.2
    label[50], confidence[50] = classes - 1, 0.1
    client = ladle.Client(serve(config).address)
    with client.write_labels("pool", "first", num_classes=classes) as writer:
        writer.add(np.arange(records), confidence, label)

    text = labels("show", config, "first", "--html", tmp_path / "page.html", "--images", 100)
    assert "of which 1 damaged" in text
    assert (tmp_path / "page.html").stat().st_size < 2 << 20
    page = read_page(tmp_path / "page.html")
    assert len(page["classes"]) == classes
    assert 96 < len(page["pictures"]) <= 100
    shown = {entry["label"]: entry for entry in page["classes"] if "least" in entry}
    assert classes - 1 in shown
    assert [each["index"] for each in shown[0]["least"]] == confidence[:50].argsort()[:2].tolist()
    assert [each["index"] for each in shown[0]["most"]] == (-confidence[:50]).argsort()[:2].tolist()
    assert [picture["index"] for picture in page["pictures"] if picture["error"]] == [1]

    labels("show", config, "first", "--html", tmp_path / "page.html", "--class", 0)
    assert [each["index"] for each in read_page(tmp_path / "page.html")["pictures"]] == [*range(50)]


def test_an_edited_export_corrects_the_records_that_it_names(serve, config, tmp_path):
    labels("export", config, "second", tmp_path / "edited.csv", "--unscored")
    rows = read_csv(tmp_path / "edited.csv")
    expected = (LABEL + 1) % len(NAMES)
    expected[20:], expected[19] = LABEL[20:], -1
    # The awkward keys come first and last. A name is copied from the column that shows it.
    shown = {int(row["label"]): row["class_name"] for row in rows}
    for row, label in zip(rows[:20], expected, strict=False):
        row["correction"] = "exclude" if label < 0 else shown.get(label, label)
    rows[-1]["correction"] = expected[-1] = 2
    with (tmp_path / "edited.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows[::-1])
    labels("correct", config, "mended", tmp_path / "edited.csv", "--base", "second")

    client = ladle.Client(serve(config).address)
    columns = client.read_labels("pool", "mended", probabilities=True, unscored=True)
    assert columns["label"].tolist() == expected.tolist()
    assert columns["classes"][0].tolist() == [expected[0], -1]
    assert columns["probabilities"][0].tolist() == [1, 0]
    labels("correct", config, "dense", tmp_path / "edited.csv", "--base", "first")
    dense = client.read_labels("pool", "dense", probabilities=True)["probabilities"]
    assert dense[0].tolist() == np.eye(len(NAMES))[expected[0]].tolist()


def test_the_guide_runs_as_it_is_written(serve, tmp_path):
    (tmp_path / "config.yaml").write_text(blocks("yaml", "docs/guide/self-training.md")[0])
    write_tree(tmp_path / "photos/train")
    (tmp_path / "photos/unlabeled").mkdir()
    for i in range(4):
        (tmp_path / f"photos/unlabeled/{i}.png").write_bytes(dot(i))
    server = serve(tmp_path / "config.yaml")
    publish(server, "round-1", np.float32([[0.55, 0.45], [0.1, 0.9]] * 2))
    publish(server, "round-2", np.float32([[0.2, 0.8]] * 4))
    show, export, correct, diff = blocks("sh", "docs/guide/reviewing-labels.md")
    edit = r"sed -i '2s/,\r/,1\r/' corrections.csv" + "\n"
    script = show + export + edit + correct + diff
    text = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)
    assert "0 'daisy' -> 1 'rose'" in text
    mended = one_pass(server, {"version": "round-1", "corrections": ["fixes"]}, num_classes=2)
    assert mended["label"].tolist() == [1, 1, 0, 1]
