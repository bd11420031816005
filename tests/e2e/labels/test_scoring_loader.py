"""Writing labels for a loader's batches."""

import numpy as np
import pytest

import ladle
from devtools import tfrecord
from files import dot
from support import pipeline
from teachers import CLASSES, RECORDS, one_pass, predictions, write_pool

TEACHER = predictions(1, 256)
POOL = {"dataset": "pool", "unlabeled": True}
SCORE = pipeline("", 16, sources=[POOL], is_training=False)


def teacher(batch):
    """Goes by the pixels alone, as a model does."""
    return TEACHER[batch["image"][:, 0, 0, 0]]


def assert_fit_their_images(server, version, count=RECORDS):
    rows = one_pass(server, {"version": version})
    assert len(rows["label"]) == count
    assert (rows["label"] == teacher(rows).argmax(1)).all()


def add_first_shard(folder):
    """Moves every record's index."""
    records = (tfrecord.example({"image/encoded": dot(100 + i)}) for i in range(5))
    tfrecord.write_shard(folder / "pool-+", records)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ladle.serve(write_pool(tmp_path_factory.mktemp("pool"))) as server:
        yield server


def test_each_rank_writes_its_loaders_share(served):
    for rank in range(2):
        scoring = ladle.Loader(served.address, SCORE, rank, 2)
        with scoring.write_labels("ranks", top_k=3) as writer:
            for batch in scoring:
                writer.add(batch, teacher(batch))
        assert writer.close()["published"] == (rank == 1)
    assert writer.wait()["top_k"] == 3
    assert_fit_their_images(served, "ranks")


def test_a_batch_may_be_changed_copied_or_late(served):
    scoring = ladle.Loader(served.address, SCORE)
    with scoring.write_labels("forms") as writer:
        batches = list(scoring)
        first, second, third, fourth, *rest = zip(batches, map(teacher, batches), strict=True)
        first[0]["image"] = first[0]["image"] / 255
        writer.add(*first)
        writer.add({name: each.copy() for name, each in second[0].items()}, second[1])
        writer.add(third[0]["index"], third[1])
        writer.add(fourth[0]["image"].astype(np.float16), fourth[1])
        for each in rest:
            writer.add(*each)
    assert_fit_their_images(served, "forms")


def test_what_is_not_the_loaders_batch_is_refused(served):
    scoring = ladle.Loader(served.address, SCORE)
    other = next(ladle.Loader(served.address, pipeline("labeled", 16, is_training=False)))
    with scoring.write_labels("refused") as writer:
        own = next(scoring)
        assert (other["index"] == own["index"]).all()
        backwards = {name: each[::-1] for name, each in own.items()}
        half = {name: each[:8] for name, each in own.items()}
        for batch in (other, other["index"], backwards, half, {**own, "index": own["index"][::-1]}):
            with pytest.raises(ladle.ConfigError, match="not one of the last 256 batches"):
                writer.add(batch, teacher(own))
        writer.add(own, teacher(own))
    assert_fit_their_images(served, "refused", 16)


def test_a_mixed_pipeline_labels_only_the_dataset_that_is_named(served):
    scoring = ladle.Loader(served.address, {**SCORE, "sources": [{"dataset": "labeled"}, POOL]})
    with pytest.raises(ladle.ConfigError, match=r"\['labeled', 'pool'\].*source="):
        scoring.write_labels("mixed")
    with pytest.raises(ladle.ConfigError, match="give it a labels_dir"):
        scoring.write_labels("mixed", source=0)
    with scoring.write_labels("mixed", source="pool") as writer:
        for batch in scoring:
            writer.add(batch, teacher(batch))
    assert_fit_their_images(served, "mixed")


def test_blended_rows_and_a_switched_loader_are_refused(served):
    blending = pipeline("labeled", 16, num_classes=CLASSES, dtype="float32")
    blending["batch_transforms"] = [{"mixup_and_cutmix": {}}]
    with pytest.raises(ladle.ConfigError, match="blends images"):
        ladle.Loader(served.address, blending).write_labels("blended")
    scoring = ladle.Loader(served.address, {**SCORE, "is_training": True})
    writer = scoring.write_labels("switched")
    scoring.switch(transforms=["invert"])
    with pytest.raises(ladle.ConfigError, match="has changed since write_labels"):
        writer.add(next(scoring), TEACHER[:16])


def test_indices_from_before_the_pool_changed_are_not_published(serve, tmp_path):
    server = serve(write_pool(tmp_path))
    client = ladle.Client(server.address)
    scoring = ladle.Loader(server.address, SCORE)
    next(scoring)
    add_first_shard(tmp_path)
    server.reload()
    with pytest.raises(ladle.MismatchError, match=r"90.* 95"):
        scoring.write_labels("stale")
    assert client.list_labels("pool") == []
    writer = client.write_labels("pool", "stale")
    batch = next(scoring)
    with pytest.raises(ladle.MismatchError, match="`index` means other records"):
        writer.add(batch["index"], teacher(batch))
