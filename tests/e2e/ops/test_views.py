import json

import numpy as np
import pytest

import ladle
from support import NORMALIZE, call, decode, pipeline, read


def test_views_hold_the_rows_of_their_sources(server):
    batch = read(server, "views", 1)[0]
    assert batch["weak"].shape == (32, 32, 32, 3)
    assert batch["strong"].shape == (24, 32, 32, 3)
    assert batch["weak_rows"].tolist() == list(range(32))
    assert batch["strong_rows"].tolist() == list(range(8, 32))
    assert "image" not in batch
    assert (batch["label"][:8] == batch["index"][:8]).all()
    assert (batch["label"][8:] == -1).all()


def test_a_view_starts_from_another_before_its_normalize(server):
    views = {
        "a": {"transforms": [{"random_resized_crop": {"size": 20}}, NORMALIZE]},
        "b": {"from": "a", "transforms": [{"random_flip": {"probability": 1}}]},
    }
    batch = read(server, pipeline("labeled", views=views, dtype="float32"), 1)[0]
    mean, std = NORMALIZE["normalize"].values()
    np.testing.assert_allclose((batch["b"][:, :, ::-1] - mean) / std, batch["a"], atol=1e-5)


def test_views_draw_on_their_own_and_do_not_disturb_each_other(server):
    view = {"transforms": [{"random_resized_crop": {"size": 20, "scale": [0.05, 0.2]}}]}
    large = {"transforms": [{"resize": {"size": [30, 50]}}]}
    alone = read(server, pipeline("labeled", 22, views={"b": view}), 1)[0]
    for others in ({"a": view}, {"a": view, "large": large}):
        together = read(server, pipeline("labeled", 22, views={**others, "b": view}), 1)[0]
        assert (together["b"] == alone["b"]).all()
        assert (together["a"] != together["b"]).any()
    assert together["large"].shape == (22, 30, 50, 3)


def test_views_start_from_the_pipelines_transforms(server, photos):
    views = {
        "hidden": {},
        "middle": {"from": "hidden", "transforms": [{"center_crop": {"size": 8}}]},
    }
    spec = pipeline("small", 1, [{"random_flip": {"probability": 1}}], views=views, shuffle=False)
    spec["sources"][0]["views"] = ["middle"]
    batch = read(server, spec, 1)[0]
    assert "hidden" not in batch
    assert (batch["middle"][0] == np.asarray(decode(photos["small"][0]))[12:20, 19:11:-1]).all()


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ({"a": {"from": "b"}, "b": {"from": "a"}}, "circle"),
        ({"weak": {}, "a": {"from": "week"}}, "views.a.from: unknown view 'week'; did you mean"),
        ({"label": {}}, "'label' names another field"),
        ({"a": {}, "a_rows": {}}, "'a_rows' names another field"),
    ],
)
def test_impossible_views_are_refused(server, views, message):
    with pytest.raises(ladle.ConfigError, match=message):
        ladle.Loader(server.address, pipeline("small", views=views))


def crops(side, **more):
    return {"transforms": [{"random_resized_crop": {"size": side}}, NORMALIZE], **more}


@pytest.mark.parametrize("seed", range(6))
def test_a_count_stacks_independent_draws(server, seed, either_transport):
    rng = np.random.default_rng(seed)
    count, side = int(rng.integers(2, 12)), int(rng.integers(5, 30))
    form = {"layout": ["hwc", "chw"][seed % 2], "channels": ["rgb", "bgr"][seed // 3]}
    sources = [{"dataset": "labeled", "views": ["big"]}, {"dataset": "pseudo", "data_ratio": 2}]

    def batch(**local):
        views = {"big": crops(32, count=2), "local": crops(side, **local)}
        spec = pipeline("", 12, sources=sources, views=views, dtype="float32", seed=seed, **form)
        return read(server, spec, 1, rank=1, world_size=2)[0]

    many, more, plain = batch(count=count), batch(count=count + 1), batch()
    assert many["local"].shape == (4, count, *plain["local"].shape[1:])
    assert many["local_rows"].tolist() == [2, 3, 4, 5]
    assert (many["local"][:, 0] == plain["local"]).all()
    assert (many["local"] == more["local"][:, :count]).all()
    assert (many["big"] == plain["big"]).all()
    assert len({draw.tobytes() for row in many["local"] for draw in row}) == 4 * count


def test_a_view_follows_a_counted_one_draw_by_draw(server):
    views = {
        "a": {"transforms": [{"random_resized_crop": {"size": 9}}], "count": 3},
        "b": {"from": "a", "transforms": ["invert"]},
        "one": {"count": 1, "transforms": [{"resize": {"size": 4}}]},
    }
    *full, last = read(server, pipeline("labeled", views=views, is_training=False))
    for batch in full:
        assert batch["b"].shape == (4, 3, 9, 9, 3)
        assert (batch["b"] == 255 - batch["a"]).all()
    assert last["one"].shape == (4, 1, 4, 4, 3)
    assert not last["b"][~last["valid"]].any()


@pytest.mark.parametrize("layout", ["hwc", "chw"])
def test_each_draw_is_explained_and_drawn(server, layout):
    spec = pipeline("labeled", views={"local": crops(9, count=11)}, dtype="float32", layout=layout)
    draws = read(server, spec, 1)[0]["local"][2]
    draws = draws if layout == "hwc" else draws.transpose(0, 2, 3, 1)
    of = {"overrides": json.dumps(spec), "row": 2}
    told = call(server, "ExplainRow", **of).views
    assert [view.name for view in told] == [f"local[{i}]" for i in range(11)]
    mean, std = NORMALIZE["normalize"].values()
    for view, draw in zip(told, draws, strict=True):
        assert list(view.max) == draw.max((0, 1)).tolist()
        picture = decode(call(server, "RenderRow", of=of, view=view.name).png)
        assert (np.asarray(picture) == np.rint(draw * std + mean)).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"views": {"a": {"count": 0}}}, "views.a: count is 0"),
        ({"views": {"a": {"count": 33}, "b": {"from": "a"}}}, "with their counts, is 66"),
        ({"views": {"a": {"count": 2}, "b": {"from": "a", "count": 3}}}, "follows the 2 draws"),
        ({"views": {"a": {"count": 2}}, "detection": {}}, "takes no count"),
    ],
)
def test_a_count_that_cannot_be_is_refused(server, fields, message):
    with pytest.raises(ladle.ConfigError, match=message):
        read(server, pipeline("small", **fields), 1)
