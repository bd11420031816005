"""Seeing how a batch came about."""

import json
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
from PIL import Image

import ladle
from support import NORMALIZE, call, decode, digest, jpeg, pipeline, read, record, take, wait_until

MEAN, STD = NORMALIZE["normalize"].values()


def picture(server, of, **request):
    return np.asarray(decode(call(server, "RenderRow", of=of, **request).png))


def test_an_explanation_matches_the_batch_and_leads_to_the_record(server, photos):
    place = {"pipeline": "train", "step": 7, "rank": 1, "world_size": 2}
    batch = read(server, "train", 1, start_step=7, rank=1, world_size=2)[0]
    for row, image in enumerate(batch["image"]):
        told = call(server, "ExplainRow", **place, row=row)
        assert (told.source, told.index) == (batch["source"][row], batch["index"][row])
        assert (told.stored_label, told.label) == ([told.index], str(told.index))
        encoded = photos[told.dataset][told.index]
        assert (
            Path(told.shard)
            .read_bytes()[told.byte_offset + 12 :]
            .startswith(record(encoded, told.index))
        )
        assert told.record_in_shard == told.index % 13
        (view,) = told.views
        summaries = [image.min((0, 1)), image.max((0, 1)), image.mean((0, 1), dtype=float)]
        np.testing.assert_allclose([view.min, view.max, view.mean], summaries, atol=1e-9)

        of, pixels = {**place, "row": row}, np.rint(image * STD + MEAN)
        assert (picture(server, of) == pixels).all()
        assert (picture(server, of, after_op=len(view.ops)) == pixels).all()
        assert (picture(server, of, after_op=0) == decode(encoded)).all()


def test_pictures_follow_a_view_through_its_parent(server):
    of = {"pipeline": "views", "row": 20}
    batch = read(server, "views", 1)[0]
    strong, weak = call(server, "ExplainRow", **of).views
    assert strong.ops[:2] == weak.ops[:]
    assert strong.ops[-1].place == "views.strong.transforms[1].cutout"
    assert (picture(server, of, view="strong", after_op=2) == batch["weak"][20]).all()
    assert (picture(server, of, view="strong") == batch["strong"][12]).all()


def test_the_mixup_partner_is_told_and_shown(server):
    spec = pipeline("small", 6, batch_transforms=["mixup_and_cutmix"], num_classes=20)
    batch = read(server, spec, 1)[0]
    of = {"overrides": json.dumps(spec), "row": 1}
    told = call(server, "ExplainRow", **of)
    assert told.mix.partner_row == 4
    assert batch["label"][1, told.index] == pytest.approx(0.9 * told.mix.weight + 0.005)
    assert f"{told.index}: {batch['label'][1, told.index]:.3g}" in told.label
    assert (picture(server, of) == batch["image"][1]).all()


def test_bad_skipped_and_padding_rows_are_explained(serve_shards):
    server = serve_shards(data=([record(jpeg(0), 1), record(b"", 2)], {"label_offset": -1}))
    spec = pipeline("data", 3, shuffle=False)

    def explain(row, **fields):
        return call(server, "ExplainRow", overrides=json.dumps({**spec, **fields}), row=row)

    assert (explain(0).stored_label, explain(0).label) == ([1], "0")
    assert (explain(1).index, explain(1).stored_label) == (1, [2])
    assert "the image is empty" in explain(1).error
    skipping = explain(1, on_error="skip")
    assert (skipping.index, skipping.error) == (0, "")
    assert "record 1" in skipping.skipped[0]
    assert explain(2, is_training=False).source == -1
    with pytest.raises(grpc.RpcError, match="row is 3; it must be"):
        explain(3)


def test_open_streams_are_listed_and_can_be_explained(serve, config):
    own = serve(config)
    options = {"overrides": {"seed": 9}, "start_step": 40, "prefetch": 2}
    with ladle.Loader(own.address, "train", 1, 2, **options) as loader:
        (batch,) = take(loader, 1)
        wait_until(lambda: call(own, "ListStreams").streams[0].batches_sent == 3)
        (stream,) = call(own, "ListStreams").streams
        assert (stream.request.pipeline, stream.request.plan.pipeline.seed) == ("train", 9)
        assert (stream.last_sent_step, stream.asked_until_step) == (42, 43)
        assert call(own, "ExplainRow", stream=stream.id, step=40, row=5).index == batch["index"][5]
    wait_until(lambda: not call(own, "ListStreams").streams)


def test_preview_shows_the_batch(server, config, tmp_path):
    sheet = tmp_path / "sheet.png"
    subprocess.run(["ladle", "preview", config, "views", "--step", "3", "-o", sheet], check=True)
    first_tile = np.asarray(Image.open(sheet))[6:230:7, 6:230:7]
    assert (first_tile == read(server, "views", 1, start_step=3)[0]["weak"][0]).all()


def test_preview_shows_each_draw_of_a_counted_view(server, config, tmp_path):
    crops = {"count": 3, "transforms": [{"random_resized_crop": {"size": 32}}]}
    fields = {"views": {"crops": crops}, "dtype": "uint8", "global_batch_size": 2}
    spec = {"sources": [{"dataset": "odd"}], **fields}
    datasets = {"odd": {"input_path": str(Path(config).parent / "odd-*")}}
    own, sheet = tmp_path / "own.json", tmp_path / "sheet.png"
    own.write_text(json.dumps({"datasets": datasets, "pipelines": {"counted": spec}}))
    subprocess.run(["ladle", "preview", own, "counted", "-o", sheet], check=True)
    tiles = [np.asarray(Image.open(sheet))[6:230:7, 6 + 230 * i :: 7][:, :32] for i in range(6)]
    assert (np.reshape(tiles, (2, 3, 32, 32, 3)) == read(server, spec, 1)[0]["crops"]).all()


@pytest.mark.parametrize("name", ["train", "eval", "views"])
def test_a_dump_loads_elsewhere_and_gives_the_same_batches(server, serve, config, tmp_path, name):
    def dump(path):
        return subprocess.run(["ladle", "dump", path, name], check=True, capture_output=True).stdout

    (tmp_path / "dump.json").write_bytes(dump(config))
    assert dump(tmp_path / "dump.json") == dump(config)
    assert digest(read(serve(tmp_path / "dump.json"), name, 2)) == digest(read(server, name, 2))
