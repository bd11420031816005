import keras
import numpy as np
import pytest
import tensorflow as tf

import ladle
from ladle.tensorflow import Loader
from specs import FORMATS, NAMES, ODD_FIELDS, RECORDS, assert_same, in_format, indexes, plain

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def classifier(**options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, activation="softmax")]
    model = keras.Sequential([keras.Input((None, None, 3)), *layers])
    model.compile("sgd", "sparse_categorical_crossentropy", **options)
    return model


@pytest.mark.parametrize("settings", FORMATS, ids=str)
def test_elements_hold_the_plain_loaders_bits_in_static_shapes(address, settings):
    expected = plain(address, steps=3, overrides=in_format(settings))
    with Loader(address, "train", fields=None, overrides=in_format(settings)) as loader:
        dataset = loader.dataset
        batches = list(dataset.take(3))
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    for ours, theirs in zip(batches, expected, strict=True):
        for name in theirs:
            assert dataset.element_spec[name].shape.as_list() == list(theirs[name].shape)
            assert_same(ours[name].numpy(), theirs[name])


def test_text_and_varying_fields(address):
    with Loader(
        address, "train", fields=("name", "label_unique", "index"), overrides=ODD_FIELDS
    ) as loader:
        assert loader.dataset.element_spec[1].shape.as_list() == [None]
        names, seen, index = next(loader.dataset.as_numpy_iterator())
    assert [name.decode() for name in names] == [NAMES[i] for i in index]
    assert set(seen) == set(index % 3)


def test_iterators_go_on_from_each_other_and_lose_nothing(address):
    with Loader(address, "train", fields=None) as loader:
        dataset = loader.dataset.map(lambda batch: batch)
        batches = [batch for _ in range(3) for batch in loader.dataset.take(2)]
        assert indexes(batches) == indexes(plain(address, steps=6))
        older, newer = iter(dataset), iter(dataset)
        next(older), next(newer)
        with pytest.raises(tf.errors.OpError, match="a newer iterator"):
            list(zip(range(100), older, strict=False))


def test_padding_stays_out_of_the_metrics(address):
    batches = plain(address, "eval")
    images, labels = (np.concatenate([b[k] for b in batches])[:RECORDS] for k in ("image", "label"))
    model = classifier(metrics=["acc"])
    expected = model.evaluate(images, labels, verbose=0)
    with Loader(address, "eval") as loader:
        for _ in range(2):
            assert model.evaluate(loader.dataset, verbose=0) == pytest.approx(expected)
        assert len(model.predict(loader.dataset, verbose=0)) == RECORDS
    with Loader(address, "eval", fields=("image", "label", "valid")) as padded:
        assert padded.dataset.element_spec[0].shape == (8, 8, 8, 3)
        _, accuracy = classifier(weighted_metrics=["acc"]).evaluate(padded.dataset, verbose=0)
    assert accuracy == pytest.approx(expected[1])


def test_a_rank_with_only_padding_in_its_last_batch_has_sound_metrics(address):
    with Loader(address, "eval", rank=7, world_size=8) as loader:
        assert [len(labels) for _, labels in loader.dataset] == [1, 1, 0]
        model = classifier(metrics=["acc"])
        expected = model.evaluate(loader.dataset.take(2), verbose=0)
        assert model.evaluate(loader.dataset, verbose=0) == pytest.approx(expected)


@pytest.mark.parametrize("reading_ahead", ["prefetch", "strategy", "steps_per_execution"])
def test_a_resumed_fit_gives_the_same_weights(address, reading_ahead):
    strategy = tf.distribute.get_strategy()
    if reading_ahead == "strategy":
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        model = classifier(steps_per_execution=1 + (reading_ahead == "steps_per_execution"))
    start = model.get_weights()

    def fit(loader, epochs):
        dataset = loader.dataset.prefetch(5) if reading_ahead == "prefetch" else loader.dataset
        callbacks = [loader.callback()]
        model.fit(dataset, steps_per_epoch=4, epochs=epochs, callbacks=callbacks, verbose=0)

    with Loader(address, "train") as whole:
        fit(whole, 4)
    expected = model.get_weights()
    model.set_weights(start)
    with Loader(address, "train") as first, Loader(address, "train") as second:
        fit(first, 2)
        assert first.state_dict()["step"] == 8
        second.load_state_dict(first.state_dict())
        fit(second, 1)
        fit(second, 1)
    for ours, theirs in zip(model.get_weights(), expected, strict=True):
        assert_same(ours, theirs)


def test_a_loop_of_ones_own_names_the_step_to_save(address):
    with Loader(address, "mixed", fields=("index", "source")) as loader:
        loader.switch(data_ratio=3, step=2)
        batches = list(loader.dataset.take(4))
        with pytest.raises(ladle.ConfigError, match="callback"):
            loader.state_dict()
        state = loader.state_dict(step=1)
    with ladle.Loader(address, "mixed") as resumed:
        resumed.load_state_dict(state)
        for index, source in batches[1:]:
            batch = next(resumed)
            assert_same(index.numpy(), batch["index"])
            assert_same(source.numpy(), batch["source"])
    assert batch["source"].sum() == 12
