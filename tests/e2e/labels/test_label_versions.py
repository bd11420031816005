"""Writing, publishing, listing and deleting label versions."""

import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import ladle
from commands import output_of, run
from devtools import tfrecord
from files import dot
from support import pipeline, read, write_config
from teachers import CLASSES, RECORDS, one_pass, predictions, publish, student, write_pool

P = predictions(0)
ALL = np.arange(RECORDS)
SCORING = pipeline("pool", 12, is_training=False)


@pytest.fixture
def pool(tmp_path):
    return write_pool(tmp_path)


@pytest.fixture
def own(serve, pool):
    return serve(pool)


@pytest.fixture
def client(own):
    return ladle.Client(own.address)


def assert_holds(server, version, probabilities):
    rows = one_pass(server, {"version": version}, soft_targets={})
    assert (rows["index"] == ALL).all()
    assert (rows["image"][:, 0, 0, 0] == ALL).all()
    assert (rows["label"] == probabilities.argmax(1)).all()
    assert (rows["confidence"] == probabilities.max(1)).all()
    np.testing.assert_allclose(rows["target"], probabilities, rtol=1e-6)


def test_a_version_appears_everywhere_once_every_rank_has_closed(serve, pool, tmp_path):
    replicas = [serve(pool), serve(pool)]
    watcher = ladle.Client(replicas[0].address)
    for rank in (2, 0, 1):
        with pytest.raises(ladle.NotFoundError, match="round-1"):
            watcher.describe("student")
        address = replicas[rank % 2].address
        with ladle.Client(address).write_labels("pool", "round-1", rank, 3) as writer:
            for batch in ladle.Loader(address, SCORING, rank, 3):
                writer.add(
                    batch["index"], np.where(batch["valid"][:, None], P[batch["index"]], np.nan)
                )
        if rank == 0:
            assert watcher.list_labels("pool")[0]["open_ranks"] == [1]
            with pytest.raises(ladle.NotFoundError, match="have not closed their parts: 1"):
                watcher.describe("student")
            with pytest.raises(ladle.NotFoundError, match=r"after 0.1 s; open ranks: \[1\]"):
                watcher.wait_for_labels("pool", "round-1", timeout=0.1)
    info = watcher.wait_for_labels("pool", "round-1")
    assert (info["num_scored"], info["num_classes"], info["top_k"]) == (RECORDS, CLASSES, 0)
    assert [path.name for path in (tmp_path / "labels").glob("round-1*")] == ["round-1.labels"]
    for replica in replicas:
        assert_holds(replica, "round-1", P)
    assert publish(replicas[0], "alone", P)["hash"] == info["hash"]


@pytest.mark.parametrize("seed", range(5))
def test_ranks_that_write_and_close_at_once_publish_everything(serve, pool, seed):
    replicas = [serve(pool) for _ in range(2)]
    parts = np.array_split(np.random.default_rng(seed).permutation(RECORDS), 6)
    barrier = threading.Barrier(len(parts), timeout=60)

    def teach(rank):
        client = ladle.Client(replicas[rank % 2].address)
        barrier.wait()
        with client.write_labels("pool", "v", rank, len(parts)) as writer:
            for index in np.array_split(parts[rank], 3):
                writer.add(index, P[index])
            barrier.wait()

    with ThreadPoolExecutor(len(parts)) as threads:
        list(threads.map(teach, range(len(parts))))
    assert_holds(replicas[0], "v", P)


def test_a_restarted_rank_goes_on_from_its_state_after_the_server_died_too(serve, pool):
    first = serve(pool)
    loader = ladle.Loader(first.address, SCORING)
    writer = ladle.Client(first.address).write_labels("pool", "v")
    for step in range(5):
        batch = next(loader)
        writer.add(batch["index"], P[batch["index"]])
        if step == 2:
            state = loader.state_dict()
    loader.close()
    first.process.kill()

    second = serve(pool)
    assert not ladle.Client(second.address).list_labels("pool")[0]["published"]
    loader = ladle.Loader(second.address, SCORING)
    loader.load_state_dict(state)
    with ladle.Client(second.address).write_labels("pool", "v") as writer:
        with pytest.raises(ladle.ConfigError, match="index 3 conflicts"):
            writer.add([3], P[4:5])
        for batch in loader:
            writer.add(batch["index"], P[batch["index"]])
    assert_holds(second, "v", P)


def test_a_writer_moves_to_another_replica(serve, pool):
    first, second = serve(pool), serve(pool)
    with ladle.Client([first.address, second.address]).write_labels("pool", "v") as writer:
        writer.add(ALL[:50], P[:50])
        connected = [
            s for s in (first, second) if len(psutil.Process(s.process.pid).net_connections()) > 2
        ]
        connected[0].process.kill()
        writer.add(ALL[50:], P[50:])
    assert_holds(second if connected[0] is first else first, "v", P)


def test_an_exception_leaves_the_part_open(client):
    with pytest.raises(KeyError), client.write_labels("pool", "v") as writer:  # noqa: PT012
        writer.add(ALL[:5], P[:5])
        raise KeyError
    assert client.list_labels("pool")[0]["open_ranks"] == [0]


def test_a_published_version_takes_only_what_it_already_says(own, client):
    before = publish(own, "v", P[:50], top_k=3)
    assert publish(own, "v", P[10:20], ALL[10:20], top_k=3) == before
    for index, probabilities in ((ALL[:1], P[1:2]), (ALL[60:61], P[60:61])):
        with pytest.raises(
            ladle.ConfigError, match=f"cannot change, but index {index[0]} conflicts"
        ):
            publish(own, "v", probabilities, index, top_k=3)
    assert client.list_labels("pool") == [before]


def test_a_closed_rank_adds_nothing_new(own):
    publish(own, "v", P[:10], rank=0, world_size=2)
    publish(own, "v", P[:5], rank=0, world_size=2)
    with pytest.raises(ladle.ConfigError, match="rank 0 has closed its part"):
        publish(own, "v", P[:11], rank=0, world_size=2)
    with pytest.raises(ladle.ConfigError, match="begun with world_size 2, not 1"):
        publish(own, "v", P[:5])


def test_a_conflict_between_replicas_keeps_the_version_from_appearing(serve, pool):
    clients = [ladle.Client(serve(pool).address) for _ in range(2)]
    writers = [client.write_labels("pool", "v", rank, 2) for rank, client in enumerate(clients)]
    writers[0].add([5], P[:1])
    writers[1].add([5], P[1:2])
    writers[0].close()
    with pytest.raises(ladle.ConfigError, match="index 5 conflicts"):
        writers[1].close()
    assert not clients[0].list_labels("pool")[0]["published"]
    with pytest.raises(ladle.DataError, match="its ranks wrote conflicting rows"):
        clients[0].wait_for_labels("pool", "v")


def test_two_writers_with_one_rank_never_lose_rows_unnoticed(serve, pool):
    first, second = (ladle.Client(serve(pool).address).write_labels("pool", "v") for _ in range(2))
    first.add(ALL[:45], P[:45])
    second.add(ALL[45:50], P[45:50])
    second.flush()
    assert first.close()["num_scored"] == 50
    second.add(ALL[50:], P[50:])
    with pytest.raises(ladle.ConfigError, match="published and cannot change, but index 50"):
        second.close()


@pytest.mark.parametrize("adds_again", [False, True])
def test_a_deleted_versions_writer_leaves_no_trace_in_the_next(serve, own, pool, adds_again):
    other = serve(pool)
    old = ladle.Client(own.address).write_labels("pool", "v")
    old.add(ALL[:10], P[:10])
    ladle.Client(other.address).delete_labels("pool", "v")
    with ladle.Client(other.address).write_labels("pool", "v") as new:
        new.add(ALL[:40], predictions(1)[:40])
        if adds_again:
            old.add(ALL[60:], P[60:])
            with pytest.raises(ladle.NotFoundError, match="deleted while it was being written"):
                old.flush()
    assert new.close()["num_scored"] == 40
    if not adds_again:
        with pytest.raises(ladle.ConfigError, match="index 0 conflicts"):
            old.close()


def test_keep_first_lets_a_teacher_that_does_not_repeat_itself_go_on(serve, own, pool):
    first = ladle.Client(own.address).write_labels("pool", "v")
    first.add(ALL[:30], P[:30])
    first.flush()
    again = np.nextafter(P, np.float32(0))
    for _ in range(2):
        publish(serve(pool), "v", again[20:], ALL[20:], keep_first=True)
    assert_holds(own, "v", np.vstack([P[:30], again[30:]]))


def test_datasets_of_other_records_cannot_share_a_folder(tmp_path):
    datasets = {
        "a": {"input_path": "a", "labels_dir": "l"},
        "b": {"input_path": "b", "labels_dir": "./l/"},
    }
    result = run("labels", "list", write_config(tmp_path, datasets), "a")
    assert "b: labels_dir is also that of 'a'" in result.stderr


def test_unscored_records_are_counted_and_never_selected(own, client):
    assert publish(own, "round-1", P[::3], ALL[::3])["num_scored"] == 30
    assert client.describe("student")["sources"][1]["selection"]["unscored"] == 60
    for batch in read(own, "student", 10):
        assert (batch["index"][batch["source"] == 1] % 3 == 0).all()


def test_top_k_is_the_same_from_dense_rows_or_pairs_in_any_order(own, client):
    expected = publish(own, "dense", P, top_k=3)
    classes = np.argsort(-P, axis=1)[:, [2, 0, 1]]
    top = np.take_along_axis(P, classes, 1)
    assert publish(own, "pairs", (top, classes), ALL)["hash"] == expected["hash"]
    assert publish(own, "swapped", (classes.astype(np.uint8), top), ALL)["hash"] == expected["hash"]
    with client.write_labels("pool", "hard") as writer:
        writer.add(ALL, P.max(1), P.argmax(1))
    assert (one_pass(own, {"version": "hard"})["label"] == P.argmax(1)).all()


@pytest.mark.parametrize("classes", [1000, 65535, 65536])
def test_many_records_of_many_classes(serve, tmp_path, classes):
    pool = write_pool(tmp_path, 40)
    tfrecord.write_shard(tmp_path / "pool-0", [tfrecord.example({"image": dot(0)})] * 30_000)
    own = serve(pool)
    index = np.random.default_rng(0).permutation(30_000)
    top = (classes - 1 - index[:, None] - np.arange(5)) % classes
    values = np.tile(np.float32([0.5, 0.2, 0.1, 0.05, 0.01]), (30_000, 1))
    info = publish(own, "v", (values, top), index, num_classes=classes)
    identity_bytes = 11
    assert info["bytes"] / 30_000 - identity_bytes <= (32 if classes < 65536 else 41)
    spec = {"num_classes": classes, "soft_targets": {}, "is_training": True, "num_steps": 2}
    rows = one_pass(own, {"version": "v"}, **spec)
    assert (rows["label"] == (classes - 1 - rows["index"]) % classes).all()
    np.testing.assert_allclose(rows["target"][np.arange(64), rows["label"] - 4], 0.01, rtol=1e-5)


def test_dense_rows_in_any_order_past_what_is_merged_at_a_time(serve, tmp_path):
    pool = write_pool(tmp_path, 40)
    tfrecord.write_shard(tmp_path / "pool-0", [tfrecord.example({"image": dot(0)})] * 5000)
    own = serve(pool)
    dense = predictions(0, 5000, 2000)[:, ::-1]
    index = np.random.default_rng(0).permutation(5000)[:4900]
    publish(own, "v", dense[index], index, num_classes=2000)
    rows = one_pass(own, {"version": "v"}, num_classes=2000, soft_targets={})
    assert (rows["index"] == np.sort(index)).all()
    assert np.abs(rows["target"] - dense[rows["index"]]).max() < 1e-6


def with_value(value):
    changed = P[:2].copy()
    changed[1, 3] = value
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 8], with_value(np.nan)), "index 8: a probability is NaN"),
        (([0, 8], with_value(np.inf)), "index 8: a probability is inf"),
        (([0, 1], np.log(P[:2])), "index 0: .* logits, apply softmax"),
        (([0, 1], np.full((2, CLASSES), 0.4)), "add up to 2.8"),
        (([0, 1], P[:2] / 2), "add up to 0.5"),
        (([0, 1], predictions(0, 2, 8)), "8 probabilities, but num_classes is 7"),
        (([0, RECORDS], P[:2]), "index 90 is unknown: the dataset has records 0 to 89"),
        (([0, -2], P[:2]), "index -2 is unknown"),
        (([4, 4], P[:2]), "index 4 conflicts"),
        (([0], [[0.5, 0.2]], [[1, CLASSES]]), "class 7 is outside 0 to 6"),
        (([0], [[0.5, 0.2]], [[1, 1]]), "class 1 is listed twice"),
        (([0], [[0.9, 0.8]], [[1, 2]]), "add up to 1.7"),
        (([0], [[0.5, 0.2]], [[1, 2]]), "the top 2 of 7 classes, but earlier ones gave all of 7"),
        (([0], [[0.5, 0.2]], [[1.0, 2.0]]), "classes are float64"),
        (([0, 1], [3, 4]), r"shape \(2,\), not \(2, num_classes\)"),
        (([0, 1, 2], P[:2]), r"shape \(2, 7\), not \(3, num_classes\)"),
        (([0.0, 1.0], P[:2]), "index is float64"),
    ],
)
def test_bad_predictions_are_refused_whole_and_the_writer_goes_on(client, arguments, message):
    with client.write_labels("pool", "v") as writer:
        writer.add([50], P[:1])
        with pytest.raises(ladle.ConfigError, match=message):
            writer.add(*arguments)
    assert writer.close()["num_scored"] == 1


def test_writers_that_cannot_be(client, tmp_path):
    for arguments, error, message in [
        (("labeled", "v"), ladle.ConfigError, "give it a labels_dir"),
        (("pol", "v"), ladle.NotFoundError, "unknown dataset 'pol'"),
        (("pool", "../v"), ladle.ConfigError, "cannot name a label version"),
        (("pool", ""), ladle.ConfigError, "cannot name a label version"),
        (("pool", "v", 2, 2), ladle.ConfigError, "rank is 2"),
    ]:
        with pytest.raises(error, match=message):
            client.write_labels(*arguments)
    with pytest.raises(ladle.ConfigError, match="cannot name"):
        client.delete_labels("pool", "../pool-0")
    with pytest.raises(ladle.ConfigError, match="cannot name"):
        client.describe(student("../../v"))
    assert not (tmp_path / "labels").exists()
    with pytest.raises(ladle.ConfigError, match="no labels were added"):
        client.write_labels("pool", "v").close()


def test_deleting(own, client, pool):
    publish(own, "round-1", P)
    with ladle.Loader(own.address, "student") as loader:
        state = loader.state_dict()
    writer = client.write_labels("pool", "draft")
    writer.add(ALL[:9], P[:9])
    listing = output_of("labels", "list", pool, "pool")
    assert "draft: not published; open ranks: [0]\nround-1: 90 of 90 records scored" in listing

    client.delete_labels("pool", "draft")
    output_of("labels", "delete", pool, "pool", "round-1")
    assert client.list_labels("pool") == []
    with pytest.raises(ladle.NotFoundError, match="deleted while it was being written"):
        writer.close()
    with pytest.raises(ladle.NotFoundError, match="deleted while it was being written"):
        writer.add(ALL[9:], P[9:])
    with pytest.raises(ladle.NotFoundError, match="unknown label version 'round-1'"):
        client.describe("student")
    with pytest.raises(ladle.NotFoundError, match="unknown label version"):
        client.delete_labels("pool", "round-1")

    publish(own, "round-1", predictions(1))
    assert_holds(own, "round-1", predictions(1))
    with pytest.raises(ladle.MismatchError, match=r"'pool'\.labels_hash was"):
        ladle.Loader(own.address, "student").load_state_dict(state)


def test_a_version_is_tied_to_its_records_and_not_to_their_files(serve, own, tmp_path):
    publish(own, "v", P)
    moved = shutil.copytree(tmp_path, tmp_path.with_name(tmp_path.name + "-moved"))
    assert_holds(serve(moved / "config.json"), "v", P)
    (moved / "pool-0").rename(moved / "pool-9")
    rows = one_pass(serve(moved / "config.json"), {"version": "v"})
    assert (rows["confidence"] == P.max(1)[np.roll(ALL, -40)]).all()
    for shard in list(moved.glob("pool-*")):
        shard.unlink()
    shutil.copy(moved / "labeled", moved / "pool-0")
    other = serve(moved / "config.json")
    with pytest.raises(ladle.MismatchError, match=r"v\.labels: it was written for other data"):
        one_pass(other, {"version": "v"})
    assert "other data" in ladle.Client(other.address).list_labels("pool")[0]["error"]


def test_any_damage_to_a_version_is_noticed(serve, own, tmp_path):
    publish(own, "v", P)
    # Who the records are is read only once they are no longer the same.
    (tmp_path / "smaller").mkdir()
    smaller = serve(write_pool(tmp_path / "smaller", RECORDS - 1, labels_dir="../labels"))
    path = tmp_path / "labels/v.labels"
    sound = path.read_bytes()
    places = [*range(0, len(sound), 97), *range(len(sound) - 80, len(sound), 3)]
    header = len(sound) - 24 - int.from_bytes(sound[-24:-16], "little")
    identities = range(header - 3 * 16 - RECORDS * 11 - 2, header)
    for place in places:
        flipped = sound[:place] + bytes([sound[place] ^ 4]) + sound[place + 1 :]
        for name, content in ((f"flip{place}", flipped), (f"cut{place}", sound[:place])):
            path.with_stem(name).write_bytes(content)
            with pytest.raises(ladle.DataError, match=f"{name}.labels: the file is damaged"):
                one_pass(smaller if place in identities else own, {"version": name})


def test_a_damaged_piece_is_never_published(serve, own, pool, tmp_path):
    publish(own, "v", P[:40], rank=0, world_size=2)
    (piece,) = (tmp_path / "labels/v.draft").glob("rows-*")
    piece.write_bytes(piece.read_bytes()[:-38])
    with pytest.raises(ladle.DataError, match=f"{piece.name}: the file is damaged"):
        publish(serve(pool), "v", P[40:], ALL[40:], rank=1, world_size=2)


@pytest.mark.parametrize("closer", ["the same writer", "a new writer", "another rank"])
def test_a_piece_that_was_removed_stops_whoever_closes(serve, own, pool, tmp_path, closer):
    writer = ladle.Client(own.address).write_labels("pool", "v", 0, 2)
    writer.add(ALL[:20], P[:20])
    writer.flush()
    (piece,) = (tmp_path / "labels/v.draft").glob("rows-*")
    writer.add(ALL[20:40], P[20:40])
    writer.flush()
    # This replica has never seen the piece.
    other = ladle.Client(serve(pool).address)
    if closer == "another rank":
        writer.close()
    else:
        publish(own, "v", P[40:], ALL[40:], rank=1, world_size=2)
    piece.rename(tmp_path / "aside")

    def close():
        if closer == "another rank":
            with other.write_labels("pool", "v", 1, 2) as last:
                last.add(ALL[40:], P[40:])
        else:
            other.write_labels("pool", "v", 0, 2).close()

    with pytest.raises(ladle.DataError, match=f"{piece.name}: .* has been removed"):
        writer.close() if closer == "the same writer" else close()
    (listed,) = other.list_labels("pool")
    assert not listed["published"]
    assert "has been removed" in listed["error"]
    (tmp_path / "aside").rename(piece)
    close()
    assert_holds(own, "v", P)


def test_a_writer_notices_that_every_trace_of_a_piece_was_removed(client, tmp_path):
    writer = client.write_labels("pool", "v")
    writer.add(ALL[:20], P[:20])
    writer.flush()
    traces = list((tmp_path / "labels/v.draft").glob("*rows-*"))
    writer.add(ALL[20:], P[20:])
    for path in traces:
        path.unlink()
    with pytest.raises(ladle.DataError, match="has been removed"):
        writer.close()


@pytest.mark.parametrize("dies", [False, True])
def test_running_out_of_room_publishes_nothing_and_loses_nothing(
    serve, pool, tmp_path, monkeypatch, dies
):
    # A write past a size limit kills the process, or else fails as it would on a full disk.
    if not dies:
        (tmp_path / "ladle").write_text(
            f'#!/bin/sh\ntrap "" XFSZ\nexec "{shutil.which("ladle")}" "$@"'
        )
        (tmp_path / "ladle").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    own = serve(pool)
    client = ladle.Client(own.address, timeout=0)
    writer = client.write_labels("pool", "v")
    for index in np.split(ALL, 9):
        writer.add(index, P[index])
        writer.flush()
    psutil.Process(own.process.pid).rlimit(resource.RLIMIT_CORE, (0, 0))
    psutil.Process(own.process.pid).rlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    with pytest.raises(ladle.UnavailableError if dies else ladle.ResourceError):
        writer.close()
    other = serve(pool)
    (info,) = ladle.Client(other.address).list_labels("pool")
    assert not info["published"]
    with pytest.raises(ladle.NotFoundError, match="must close again"):
        one_pass(other, {"version": "v"})
    ladle.Client(other.address).write_labels("pool", "v").close()
    assert_holds(other, "v", P)
