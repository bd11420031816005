"""Reading a label version back from a server."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import ladle
from commands import grpcurl, output_of, run
from named_pools import KEYS, NAMES, top_of, write_named_pool
from support import metrics, pipeline
from teachers import predictions, publish, write_pool

P = predictions(0, len(KEYS))
SCORED = np.flatnonzero(np.arange(len(KEYS)) % 5 != 2)
# Dense rows of this many classes make a piece of each few records.
WIDE = 60_000


@pytest.fixture(scope="module")
def named_config(tmp_path_factory):
    return write_named_pool(tmp_path_factory.mktemp("named"))


@pytest.fixture(scope="module")
def named(named_config):
    with ladle.serve(named_config) as server:
        publish(server, "first", P[SCORED], SCORED)
        publish(server, "top", P[SCORED], SCORED, top_k=3)
        yield server


@pytest.fixture
def client(named):
    return ladle.Client(named.address)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A config, and the rows of its version `wide`, which no buffer on the way can hold."""
    config = write_pool(tmp_path_factory.mktemp("wide"), 120)
    rows = np.random.default_rng(0).random((120, WIDE), np.float32)
    rows /= rows.sum(1, keepdims=True)
    with ladle.serve(config) as server:
        publish(server, "wide", rows, num_classes=WIDE)
    return config, rows


def test_the_columns_are_those_of_the_scored_records(client):
    columns = client.read_labels("pool", "first")
    assert list(columns) == ["index", "key", "label", "confidence"]
    assert columns["index"].tolist() == SCORED.tolist()
    assert columns["key"].tolist() == [KEYS[i] for i in SCORED]
    assert (columns["label"] == P[SCORED].argmax(1)).all()
    assert (columns["confidence"] == P[SCORED].max(1)).all()
    assert list(client.read_labels("pool", "top", keys=False)) == ["index", "label", "confidence"]


def test_names_probabilities_and_unscored_records_come_on_request(client):
    label, confidence = top_of(P, SCORED)
    dense = client.read_labels("pool", "first", class_names=True, probabilities=True, unscored=True)
    assert dense["label"].tolist() == label.tolist()
    assert dense["class_name"].tolist() == [NAMES[c] if c >= 0 else None for c in label]
    np.testing.assert_array_equal(dense["confidence"], confidence)
    np.testing.assert_array_equal(dense["probabilities"], np.where(label[:, None] < 0, np.nan, P))

    top = client.read_labels("pool", "top", probabilities=True)
    assert (top["classes"] == np.argsort(-P[SCORED])[:, :3]).all()
    assert (top["probabilities"] == -np.sort(-P[SCORED])[:, :3]).all()


def test_mistakes_are_refused_before_any_piece_is_asked_for(client):
    for dataset, version, kind, message in [
        ("pool", "third", ladle.NotFoundError, "third"),
        ("pool", "../first", ladle.ConfigError, "version"),
        ("poool", "first", ladle.NotFoundError, "pool"),
        ("labeled", "first", ladle.ConfigError, "labels_dir"),
    ]:
        with pytest.raises(kind, match=message):
            client.iter_labels(dataset, version)


def test_names_that_do_not_fit_the_version_are_not_given(named, client):
    publish(named, "eight", predictions(0, 4, 8), num_classes=8)
    with pytest.raises(ladle.ConfigError, match="knows no names for the classes of 'eight'"):
        client.read_labels("pool", "eight", class_names=True)


def test_grpcurl_reads_a_version(named):
    request = json.dumps({"dataset": "pool", "version": "first", "start": len(SCORED) - 2})
    text = grpcurl(named, "ladle.v1.LabelStore/ReadLabels", "-d", request)
    first, end = json.JSONDecoder().raw_decode(text)
    assert first["header"]["num_rows"] == str(len(SCORED))
    assert json.loads(text[end:])["key"] == KEYS[-2:]


def test_pieces_go_on_at_another_replica(serve, wide):
    config, rows = wide
    replicas = [serve(config), serve(config)]
    pieces = ladle.Client([each.address for each in replicas]).iter_labels(
        "pool", "wide", probabilities=True
    )
    taken = [next(pieces)]
    # The stream's memory is on the books of the replica that serves it.
    (serving,) = (each for each in replicas if reserved_by_streams(each) > 0)
    serving.process.kill()
    taken += pieces
    assert max(piece["probabilities"].nbytes for piece in taken) < 2 << 20
    assert np.concatenate([piece["index"] for piece in taken]).tolist() == list(range(len(rows)))
    assert (np.concatenate([piece["probabilities"] for piece in taken]) == rows).all()


def reserved_by_streams(server):
    return metrics(server)['ladle_memory_used_bytes{use="streams"}']


def test_a_stream_does_not_go_on_with_another_version(named):
    request = json.dumps({"dataset": "pool", "version": "first"})
    text = grpcurl(named, "ladle.v1.LabelStore/ReadLabels", "-d", request)
    snapshot = json.JSONDecoder().raw_decode(text)[0]["header"]["snapshot"]
    request = json.dumps({"dataset": "pool", "version": "top", "snapshot": snapshot})
    assert "has changed since" in grpcurl(named, "ladle.v1.LabelStore/ReadLabels", "-d", request)


def test_reading_needs_a_token_but_not_the_right_to_write(serve, wide, tmp_path):
    (tmp_path / "tokens").write_text("reader-token-0123456789abcdef\n")
    (tmp_path / "writers").write_text("writer-token-0123456789abcdef\n")
    server = serve(wide[0], token_file=tmp_path / "tokens", write_token_file=tmp_path / "writers")
    with pytest.raises(ladle.AccessError):
        ladle.Client(str(server.address)).read_labels("pool", "wide")
    credentials = ladle.Credentials(token_file=tmp_path / "tokens")
    columns = ladle.Client(server.address, credentials=credentials).read_labels("pool", "wide")
    assert len(set(columns["key"])) == len(wide[1])


def score_crops(server, version, outputs, **options):
    """Stores `outputs[record, augmentation]`, as embeddings if they are float16."""
    sources = [{"dataset": "pool", "unlabeled": True, "num_augmentations": outputs.shape[1]}]
    spec = pipeline("", 20, [{"random_flip": {}}], sources=sources, is_training=False)
    with (
        ladle.Loader(server.address, spec) as loader,
        loader.write_labels(version, **options) as writer,
    ):
        for batch in loader:
            rows = outputs[batch["index"], batch["augmentation"]]
            writer.add(
                batch, **{"embedding" if rows.dtype == np.float16 else "probabilities": rows}
            )


def test_outputs_of_fixed_augmentations_have_a_row_each(named, named_config, client, tmp_path):
    outputs = predictions(2, 3 * len(KEYS))
    by_record = outputs.reshape(len(KEYS), 3, -1)
    score_crops(named, "crops", by_record)
    assert (client.read_labels("pool", "crops")["label"] == by_record.mean(1).argmax(1)).all()
    columns = client.read_labels("pool", "crops", probabilities=True)
    assert columns["key"].tolist() == np.repeat(KEYS, 3).tolist()
    assert columns["augmentation"].tolist() == [0, 1, 2] * len(KEYS)
    assert (columns["label"] == outputs.argmax(1)).all()
    assert (columns["probabilities"] == outputs).all()

    score_crops(named, "embedded", by_record.astype(np.float16))
    columns = client.read_labels("pool", "embedded")
    assert list(columns) == ["index", "key", "augmentation", "embedding"]
    assert (columns["embedding"] == outputs.astype(np.float16)).all()
    output_of("labels", "export", named_config, "pool", "embedded", tmp_path / "all.parquet")
    assert pq.read_table(tmp_path / "all.parquet").to_pydict() == {
        name: values.tolist() for name, values in columns.items()
    }
    assert (
        "holds embeddings"
        in run("labels", "diff", named_config, "pool", "crops", "embedded").stderr
    )
