"""CSV, TSV and JSON Lines files that list images."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ladle
from commands import output_of, run
from devtools import buckets
from files import dots, write_files
from support import column, digest, pipeline, read, take, write_config

IMAGES = {"a.png": 1, "b.png": 2, "c.png": 3}
CAPTIONS = ['a "small" bird, brown', "two lines\r\n\r\n# and a blank one", "été; chaud"]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def serve_tables(serve, tmp_path):
    """Writes the files beside three images, and serves one dataset for each keyword."""

    def start(texts, **datasets):
        write_files(tmp_path, IMAGES | {name: text.encode() for name, text in texts.items()})
        specs = {k: v if isinstance(v, dict) else {"input_path": v} for k, v in datasets.items()}
        return serve(write_config(tmp_path, specs))

    return start


def labels(server, dataset):
    return [label for _, label in dots(server, dataset)]


def everything(server, dataset, **fields):
    return read(server, pipeline(dataset, 3, shuffle=False, **fields), 1)[0]


def test_every_form_gives_the_same_batch(serve_tables):
    rows = [
        {"text": text, "file_name": name, "weight": weight, "label": label, "age": age}
        for text, name, weight, label, age in zip(
            CAPTIONS, IMAGES, [0.5, 2, 1e-3], ["wren", "finch", "wren"], [7, -2, 2**40], strict=True
        )
    ]
    texts = {
        "a.csv": as_csv(rows),
        "a.tsv": as_csv(rows, "\t"),
        "sheet.csv": "\ufeffBirds, by Ann\n;;\n" + as_csv(rows, ";").replace("0.", "0,") + ";;;;\n",
        "joined.csv": as_csv(rows[:1]) + "\ufeff" + as_csv(rows[1:]),
        "a.jsonl": as_json_lines(rows).replace("\\r", ""),
    }
    server = serve_tables(texts, **{name.replace(".", "_"): name for name in texts})
    features = [{"key": key} for key in ("text", "weight", "age")]
    first, *others = (everything(server, n.replace(".", "_"), features=features) for n in texts)
    assert first["label"].tolist() == [1, 0, 1]
    assert first["text"].tolist() == [c.replace("\r", "") for c in CAPTIONS]
    assert first["weight"].tolist() == pytest.approx([0.5, 2, 1e-3])
    assert first["age"].tolist() == [7, -2, 2**40]
    assert {digest([batch]) for batch in others} == {digest([first])}


def test_quotes_between_tabs_swallow_no_row(serve_tables):
    text = 'path\ttext\na.png\t"Hello\nb.png\t12" wide\nc.png\t"Hi" he said\n'
    server = serve_tables({"a.tsv": text}, a="a.tsv")
    sources = [{"dataset": "a", "unlabeled": True}]
    batch = everything(server, "a", sources=sources, features=[{"key": "text"}])
    assert batch["text"].tolist() == ['"Hello', '12" wide', '"Hi" he said']


def test_columns_take_their_roles(serve_tables, tmp_path):
    write_files(tmp_path, {"train/007.png": 1, "train/010.png": 2, "train/x/5.png": 1})
    texts = {
        "in/kaggle.csv": "id,species\n007,wren\n010,finch\n",
        "padded.csv": "Image ID,label\n7,3\n10,0\n",
        "two.csv": "site,id,target\nx,5,True\n",
        "map.txt": "007.png 4\n",
        "grades.csv": "grade,path,fold\n4,a.png,0\n2,b.png,1\n",
        "pairs.csv": "mask,photo,x,label\nc.png,a.png,0,5\n",
        "sparse.csv": "path,landmark\na.png,900\nb.png,41\n",
        "gaps.csv": "path,label\na.png,3.0\nb.png,\nc.png,NaN\n",
        "_classes.csv": "filename, ant, bee, cat\na.png, 0, 0, 1\nb.png, 1, 0, 0\n",
        "rows.csv": "path,label\n1,a.png,6\n",
        "scores.csv": "path,target\na.png,0.25\n",
    }
    cases = {
        "kaggle": ("in/kaggle.csv", {"image_path": "train/{id}.png"}, [(1, 1), (2, 0)]),
        "padded": ("padded.csv", {"image_path": "train/{image_id:03}.png"}, [(1, 3), (2, 0)]),
        "two": ("two.csv", {"image_path": "train/{site}/{id}.png"}, [(1, 1)]),
        "map": ("map.txt", {"image_path": "train/{path}"}, [(1, 4)]),
        "grades": ("grades.csv", {"label_field_key": "grade"}, [(1, 4), (2, 2)]),
        "pairs": ("pairs.csv", {"image_field_key": "photo"}, [(1, 5)]),
        "numbers": ("sparse.csv", {}, [(1, 900), (2, 41)]),
        "compact": ("sparse.csv", {"class_order": "natural"}, [(1, 1), (2, 0)]),
        "gaps": ("gaps.csv", {}, [(1, 3), (2, -1), (3, -1)]),
        "roboflow": ("_classes.csv", {}, [(1, 2), (2, 0)]),
        "row_names": ("rows.csv", {}, [(1, 6)]),
        "regression": ("scores.csv", {}, [(1, -1)]),
    }
    datasets = {name: {"input_path": path, **more} for name, (path, more, _) in cases.items()}
    server = serve_tables(texts, **datasets)
    for name, (_, _, expected) in cases.items():
        assert dots(server, name) == expected, name


def test_several_labels_in_a_row(serve_tables):
    lists = [["owl", "wren"], [], ["finch"]]
    texts = {
        "columns.csv": "path,wren,note,owl,finch\na.png,1,x,1,0\nb.png,0,y,0,0\nc.png,0,z,0,1.0\n",
        "words.csv": "path,tags\na.png,owl wren\nb.png,\nc.png,finch\n",
        "numbers.csv": "path,label\na.png,1|2\nb.png,\nc.png,0\n",
        "printed.csv": as_csv([{"path": p, "tags": t} for p, t in zip(IMAGES, lists, strict=True)]),
        "lists.jsonl": as_json_lines(
            {"path": p, "labels": t} for p, t in zip(IMAGES, lists, strict=True)
        ),
    }
    datasets = {
        "columns": {"input_path": "columns.csv", "label_columns": ["finch", "owl", "wren"]},
        "words": {"input_path": "words.csv", "label_separator": " "},
        "numbers": {"input_path": "numbers.csv", "label_separator": "|"},
        "printed": {"input_path": "printed.csv", "label_separator": ","},
        "lists": "lists.jsonl",
    }
    server = serve_tables(texts, **datasets)
    for name in datasets:
        batch = everything(server, name, is_multilabel=True, num_classes=3)
        assert batch["label"].tolist() == [[0, 1, 1], [0, 0, 0], [1, 0, 0]], name


def test_a_split_that_lacks_a_class_keeps_the_numbers(serve_tables):
    whole = "path,label\n{0}a.png,ant\n{0}b.png,bee\n{0}c.png,cat\n".format
    texts = {
        "all.csv": "path,label,Set\na.png,ant,train\nb.png,bee,Train\nc.png,cat,test\n",
        "fastai.csv": "path,label,is_valid\na.png,ant,False\nb.png,bee,False\nc.png,cat,True\n",
        "pets_train.csv": whole(""),
        "pets_val.csv": "path,label\nc.png,cat\n",
        "hub/train/metadata.csv": whole("../../").replace("path", "file_name"),
        "hub/test/metadata.csv": "file_name,label\n../../c.png,cat\n",
        "some.csv": "path,label\nc.png,cat\n",
        "names.txt": "ant small\nbee busy\ncat soft\n",
    }
    held_out = {
        "column": {"input_path": "all.csv", "split": "test"},
        "flag": {"input_path": "fastai.csv", "split": "valid"},
        "beside": "pets_val.csv",
        "folder": {"input_path": "hub", "split": "test"},
        "table": {"input_path": "some.csv", "classes_from": "pets_train.csv"},
        "listed": {"input_path": "some.csv", "classes_from": "names.txt"},
    }
    server = serve_tables(
        texts,
        **held_out,
        train={"input_path": "all.csv", "split": "train"},
        joined={"input_path": "all.csv", "split": "train+test"},
        unsaid="some.csv",
    )
    for name in held_out:
        assert dots(server, name) == [(3, 2)], name
    assert (labels(server, "train"), labels(server, "joined")) == ([0, 1], [0, 1, 2])
    with pytest.raises(ladle.ConfigError, match=r"is class 0 in one and 2.*same classes_from"):
        dots(server, "unsaid")


def test_a_folder_with_metadata(serve_tables, tmp_path):
    write_files(tmp_path / "hub", {"x/1.png": 1, "y/2.png": 2, "y/unlisted.png": 3})
    write_files(tmp_path / "tree", {"x/1.png": 1, "metadata.csv": b"author,year\nAnn,1999\n"})
    rows = [
        {"file_name": "y/2.png", "text": "two", "objects": {"area": [1.5, 2]}},
        {"file_name": "x/1.png", "text": "one", "objects": {"area": [3, 4]}},
    ]
    folders = {"input_path": "hub", "file_type": "image_folder"}
    texts = {"hub/metadata.jsonl": as_json_lines(rows)}
    table = {"input_path": "hub", "file_type": "table"}
    server = serve_tables(texts, hub=table, folders=folders, tree="tree")
    assert dots(server, "hub") == [(2, -1), (1, -1)]
    features = [{"key": "text"}, {"key": "objects/area"}]
    batch = read(server, pipeline("hub", 2, is_training=False, features=features))[0]
    assert batch["text"].tolist() == ["two", "one"]
    assert batch["objects/area"].tolist() == [[1.5, 2], [3, 4]]
    assert (labels(server, "folders"), labels(server, "tree")) == ([0, 1, 1], [0])


TREE = {"cat/1.png": 1, "dog/2.png": 2, "dog/unlisted.png": 3}


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("file_name,text\ndog/2.png,two\n./cat/1.png,one\n", None),
        ("file_name,label,text\ndog/2.png,dog,two\ncat/1.png,cat,one\n", None),
        ("file_name,label,text\ndog/2.png,1,two\ncat/1.png,0,one\n", None),
        ("file_name,label\ndog/2.png,0\ncat/1.png,1\n", "line 3 gives 'cat/1.png' another label"),
        ("file_name,text\ndog/2.png,a\ndog/2.png,b\n", "line 3 names an image again"),
        ("file_name,text\ndog/2.png,a\ncat/1.png,a,b\n", "line 3: the header has 2 columns"),
    ],
)
def test_class_folders_stay_class_folders_beside_a_table(serve_tables, tmp_path, text, doubt):
    write_files(tmp_path / "tree", TREE)
    bare = {"input_path": "tree", "file_type": "image_folder"}
    server = serve_tables({"tree/metadata.csv": text}, bare=bare, tree="tree")
    with ladle.Loader(server.address, pipeline("bare")) as loader:
        state, expected = loader.state_dict(), digest(take(loader, 2))
    with ladle.Loader(server.address, pipeline("tree")) as loader:
        loader.load_state_dict(state)
        assert digest(take(loader, 2)) == expected
    if doubt:
        with pytest.raises(ladle.ConfigError, match=f"{doubt}.*`file_type: table`"):
            dots(server, "tree")
        return
    batch = everything(server, "tree", features=[{"key": "text", "allow_missing": True}])
    assert (batch["label"].tolist(), batch["text"].tolist()) == ([0, 1, 1], ["one", "two", ""])


def test_folders_that_are_no_classes_leave_the_table_in_charge(serve_tables, tmp_path):
    write_files(tmp_path / "hub", {"images/1.png": 1, "images/2.png": 2, "masks/1.png": 3})
    text = "file_name,label\nimages/2.png,5\nimages/1.png,7\n"
    assert dots(serve_tables({"hub/metadata.csv": text}, hub="hub"), "hub") == [(2, 5), (1, 7)]


def test_columns_of_classes_are_numbered_like_the_training_table(serve_tables):
    texts = {
        "train/_classes.csv": "filename, bus, car, train\n../a.png, 0, 0, 1\n",
        "valid/_classes.csv": "filename, car, train\n../b.png, 1, 0\n../c.png, 0, 1\n",
        "test/_classes.csv": "filename, van\n../c.png, 1\n",
        "all.txt": "bus\ncar\ntrain\nvan\n",
    }
    both = {"input_path": ["train", "valid"]}
    listed = {"input_path": "test", "classes_from": "all.txt"}
    server = serve_tables(texts, valid="valid", both=both, test="test", listed=listed)
    assert [labels(server, name) for name in ("valid", "both", "listed")] == [
        [1, 2],
        [2, 1, 2],
        [3],
    ]
    with pytest.raises(ladle.LadleError, match=r"has the class 'van', .*classes_from"):
        labels(server, "test")


def test_the_nan_that_python_writes_in_json_is_no_value(serve_tables):
    rows = [{"path": "a.png", "label": 2}, {"path": "b.png", "label": float("nan")}]
    assert labels(serve_tables({"a.jsonl": as_json_lines(rows)}, a="a.jsonl"), "a") == [2, -1]


def test_flags_tell_the_split_without_is(serve_tables):
    text = "path,breed,train,val,test\na.png,4,1,0,0\nb.png,5,0,1,0\nc.png,6,0,0,1\n"
    splits = {name: {"input_path": "a.csv", "split": name} for name in ("train", "val", "test")}
    server = serve_tables({"a.csv": text}, **splits)
    assert [labels(server, name) for name in splits] == [[4], [5], [6]]


@pytest.mark.parametrize("settings", [{}, {"label_field_key": "breed"}])
def test_a_filler_in_a_test_table_is_no_label(serve_tables, settings):
    texts = {
        "train.csv": "path,breed\na.png,pug\nb.png,lab\n",
        "test.csv": "path,breed\nc.png,unknown\n",
    }
    assert labels(serve_tables(texts, d={"input_path": "test.csv", **settings}), "d") == [-1]


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_dumped_config_finds_the_same_images(serve, tmp_path, is_absolute):
    folder = write_files(tmp_path / "data", IMAGES)
    (folder / "a.csv").write_text(f"stem,label\n{folder / 'b' if is_absolute else 'b'},4\n")
    dataset = {"input_path": "a.csv", "image_path": "{stem}.png"}
    config = write_config(folder, {"d": dataset}, {"p": pipeline("d")})
    (tmp_path / "dumped.yaml").write_text(output_of("dump", config, "p"))
    assert dots(serve(tmp_path / "dumped.yaml"), "d") == [(2, 4)]


def test_tables_in_a_bucket(serve, tmp_path):
    texts = {
        "train.csv": "id,breed\na,pug\nb,lab\n",
        "val.csv": "id,breed\nc,pug\n",
        "lists/a.jsonl": as_json_lines([{"path": "../b.png", "label": 3}]),
        "hub/train/metadata.csv": "file_name,label\n1.png,owl\n2.png,ant\n",
        "hub/test/metadata.csv": "file_name,label\n3.png,owl\n",
        "tree/metadata.csv": "file_name,label\ncat/1.png,cat\ndog/2.png,cat\n",
    }
    files = {f"hub/{name}.png": int(name[-1]) for name in ("train/1", "train/2", "test/3")}
    root = write_files(tmp_path / "b", IMAGES | files | {k: v.encode() for k, v in texts.items()})
    write_files(root / "tree", TREE)
    pq.write_table(pa.table({"path": ["c.png"], "label": [8]}), root / "a.parquet")
    datasets = {
        "val": {"input_path": "s3://b/val.csv", "image_path": "s3://b/{id}.png"},
        "lines": {"input_path": "s3://b/lists/a.jsonl"},
        "hub": {"input_path": "s3://b/hub", "split": "test"},
        "parquet": {"input_path": "s3://b/a.parquet"},
    }
    others = {"lost": {"input_path": "s3://b/val.csv"}, "tree": {"input_path": "s3://b/tree"}}
    with buckets.StandIn(tmp_path) as stand_in, buckets.pointed_at(stand_in.server_port):
        server = serve(write_config(tmp_path, datasets | others))
        assert [dots(server, name)[0] for name in datasets] == [(3, 1), (2, 3), (3, 1), (3, 8)]
        with pytest.raises(ladle.LadleError, match=r'`image_path: "s3://b/\{id\}.png"`'):
            dots(server, "lost")
        with pytest.raises(ladle.LadleError, match=r"gives 'dog/2.png' another label"):
            dots(server, "tree")


BOXES = "filename,class,xmin,ymin\na.png,1,0,0\na.png,1,6,6\n"
SPLITS = "path,label,split\na.png,0,train\nb.png,1,test\n"
FAULTS = [
    (
        "grade,path,fold\n4,a.png,0\n",
        {},
        "columns 'grade', 'path', 'fold' is the label; set label_",
    ),
    ("path,owl,wren\na.png,0,1\n", {}, r'`label_columns: \["owl", "wren"\]`'),
    (SPLITS, {}, "holds the splits 'test', 'train'; .*`split: train`"),
    ("path,label,train\na.png,0,1\nb.png,1,0\n", {}, "column 'train' holds the splits"),
    ("path,bus,train\na.png,0,1\n", {}, r'`label_columns: \["bus", "train"\]`'),
    (
        'path,label\na.png,"1,0"\nb.png,2\n',
        {},
        "line 2: the label '1,0' .*`label_separator: \",\"`",
    ),
    ('path,label\na.png,"1,2"\n', {}, "line 2: the label '1,2' .*`label_separator: \",\"`"),
    ("path,label\na.png,c1\nb.png,c2\nc.png,c10\n", {}, "'c10' class 1 as torchvision.*class 2 as"),
    (SPLITS, {"split": "trian"}, "unknown split 'trian'"),
    ("path,label\na.png,0\n", {"split": "train"}, "no column of splits"),
    (BOXES, {}, "lines 2 and 3 both name 'a.png', so it has a row for each box"),
    ("path,label\na.png,owl\na.png,wren\n", {}, "with different labels"),
    ("id,species\nd,wren\n", {}, r'`image_path: "in/\{id\}.png"`'),
    ("image_id,label\nd.png,3\n", {}, r'line 2: .*No such file.*`image_path: "in/\{image_id\}"`'),
    ("id,label\na,1\n", {"image_path": "{ids}.png"}, "unknown column 'ids'; did you mean 'id'"),
    ("id,label\na,1\n", {"image_path": "train/"}, "must name a column between braces"),
    ("id,label\na,1\n,2\n", {"image_path": "{id}.png"}, "line 3: .*needs one value in column"),
    ("path,label\na.png,1\nb.png,1O\n", {}, "line 3: the label '1O' .*is no number"),
    ("path,label\na.png,1\nb.png,1.000\n", {}, "line 3: the label '1.000' .*whole number"),
    ("path,label\na.png,Owl\nb.png,owl\n", {}, "line 3: .*only in case"),
    ("path,label\na.png,owl\nb.png,owl wren\nc.png,wren\n", {}, '`label_separator: " "`'),
    ("path,label\na.png,c2\nb.png,c10\n", {}, "class_order: natural"),
    ("path,a,b\na.png,0,2\n", {"label_columns": ["a", "b"]}, "line 2: column 'b' holds '2'"),
    ('path,text\na.png,"x\ny"\nb.png,"cut', {}, "line 4: a quote is not closed"),
    ("path,text\na.png,x\nb.png,x, y\n", {}, "line 3: the header has 2 columns.*in quotes"),
    ("path,label,text\na.png,0,cr\udce8me\n", {}, "line 2: it is not UTF-8"),
    ('{"path": "a.png"}\n{"path": "b.p', {}, "line 2: .*is no JSON object"),
    ("path,label\n", {}, "lists no image"),
    ("", {"input_path": "in", "image_path": "{id}.png"}, "image_path is for tables"),
]


def test_what_would_be_misread_is_refused_with_its_remedy(serve, tmp_path):
    files = {
        f"{i}.csv": text.encode(errors="surrogateescape") for i, (text, *_) in enumerate(FAULTS)
    }
    write_files(tmp_path, IMAGES | files | {"in/d.png": 4})
    datasets = {
        f"d{i}": {"input_path": f"{i}.csv", **more} for i, (_, more, _) in enumerate(FAULTS)
    }
    config = write_config(tmp_path, datasets)
    server = serve(config)
    report = run("check", config)
    assert report.returncode == 1
    for name, (_, _, message) in zip(datasets, FAULTS, strict=True):
        with pytest.raises(ladle.LadleError, match=message) as refusal:
            dots(server, name)
        assert str(refusal.value).split(f"dataset '{name}': ")[1] in report.stderr


def test_a_slip_among_floats_does_not_turn_the_column_into_text(serve_tables):
    text = 'path,label,weight\na.png,0,0.5\nb.png,0,"1,250"\nc.png,0,1.5\n'
    with pytest.raises(ladle.DataError, match=r"line 3: .*'weight': it holds bytes, not numbers"):
        everything(serve_tables({"a.csv": text}, a="a.csv"), "a", features=[{"key": "weight"}])


def test_a_source_without_labels_need_not_say_which_column_is_one(serve_tables):
    server = serve_tables({"a.csv": "path,fold\na.png,3\n"}, a="a.csv")
    batch = everything(server, "a", sources=[{"dataset": "a", "unlabeled": True}])
    assert batch["label"].tolist() == [-1] * 3


def test_a_resume_notices_a_change_only_in_the_columns_that_it_uses(serve_tables):
    table = "path,label,weight,prob\na.png,0,{},{}\nb.png,1,1,0.5\n".format
    texts = {"first.csv": table(1, 0.5), "weight.csv": table(2, 0.5), "other.csv": table(1, 0.25)}
    texts["map.txt"] = "a.png\t0\nb.png\t1\n"
    server = serve_tables(texts, **{name[:-4]: name for name in texts})

    def resume(dataset, **fields):
        with ladle.Loader(server.address, pipeline("first", **fields)) as loader:
            state = loader.state_dict()
            expected = digest(take(loader, 2))
        with ladle.Loader(server.address, pipeline(dataset, **fields)) as loader:
            loader.load_state_dict(state)
            batches = take(loader, 2)
        assert digest(batches) == expected
        assert set(column(batches, "confidence")) == {1}

    resume("map")
    resume("weight")
    resume("other", features=[{"key": "weight"}])
    with pytest.raises(ladle.MismatchError, match="column weight was"):
        resume("weight", features=[{"key": "weight"}])


@pytest.mark.parametrize(
    "text",
    [
        "path,label,fold\na.png,1,train\nb.png,0,test\n",
        "path,label,is_training_image\na.png,1,1\nb.png,0,0\n",
        "path,label\ntrain/a.png,1\ntest/b.png,0\n",
    ],
)
def test_held_out_rows_are_noticed_however_they_are_marked(serve_tables, tmp_path, text):
    write_files(tmp_path, {"train/a.png": 1, "test/b.png": 2})
    server = serve_tables({"t.csv": text}, all="t.csv", d={"input_path": "t.csv", "split": "train"})
    with pytest.raises(ladle.ConfigError, match="holds the splits 'test', 'train'"):
        labels(server, "all")
    assert labels(server, "d") == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,cat\nb.png,NA\nc.png,dog\n", "seems to mean no label"),
        ("path,label\na.png,cat|dog\nb.png,eel|dog\n", 'label_separator: "|"'),
        ("path,label\na.png,['cat' 'dog']\n", 'label_separator: " "'),
        ("path,label,x,y,w,h\na.png,0,1,1,2,2\na.png,0,3,3,2,2\n", "a row for each box"),
    ],
)
def test_what_is_no_class_does_not_become_one(tmp_path, text, message):
    write_files(tmp_path, IMAGES | {"t.csv": text.encode()})
    checked = run("check", tmp_path / "t.csv")
    assert checked.returncode == 1
    assert message in checked.stderr


def test_nan_among_ordered_numbers_is_no_class(serve_tables):
    text = "path,label\na.png,10\nb.png,NaN\nc.png,200\n"
    server = serve_tables({"t.csv": text}, d={"input_path": "t.csv", "class_order": "natural"})
    assert labels(server, "d") == [0, -1, 1]


def test_lists_of_two_named_classes_are_not_taken_for_one_hot_rows(serve_tables):
    text = "path,label\na.png,cat dog\nb.png,dog cat\n"
    server = serve_tables({"t.csv": text}, d={"input_path": "t.csv", "label_separator": " "})
    with pytest.raises(ladle.DataError, match="holds 2 labels"):
        labels(server, "d")
    spec = pipeline("d", 2, is_training=False, is_multilabel=True)
    assert read(server, spec)[0]["label"].tolist() == [[1, 1], [1, 1]]


def test_a_second_column_of_images_is_no_label(serve_tables):
    server = serve_tables({"t.csv": "image,second\na.png,b.png\nc.png,a.png\n"}, d="t.csv")
    assert labels(server, "d") == [-1, -1]
