"""tf.data in the trainer's process, with Model Garden's RandAugment."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from bench.peers import workloads
from bench.peers.contenders import model_garden
from bench.peers.job import IMAGE_KEY, LABEL_KEY, Batches, Job

Tensors = dict[str, tf.Tensor]

# A small buffer, which spares tf.data the start-up time and memory of a whole shuffle.
_SHUFFLED_SHARE = 0.1
_FEATURES = {
    IMAGE_KEY: tf.io.FixedLenFeature([], tf.string),
    LABEL_KEY: tf.io.FixedLenFeature([], tf.int64),
}


def _random_box(size: tf.Tensor) -> tf.Tensor:
    """The usual random resized crop; `sample_distorted_bounding_box` draws other sizes."""
    limit = tf.cast(size, tf.float32)
    attempts = [workloads.CROP_ATTEMPTS, 1]
    area = tf.random.uniform(attempts, *workloads.CROP_AREA) * tf.reduce_prod(limit)
    log_ratio = tf.random.uniform(attempts, *map(math.log, workloads.CROP_RATIO))
    sides = tf.round(tf.sqrt(area * tf.exp(log_ratio * [-1.0, 1.0])))
    first_fit = tf.argmax(tf.reduce_all(sides <= limit, axis=1))
    chosen = tf.minimum(tf.gather(sides, first_fit), limit)
    corner = tf.random.uniform([2]) * (limit - chosen)
    return tf.cast(tf.concat([corner, chosen], 0), tf.int32)


def _center_box(size: tf.Tensor) -> tf.Tensor:
    side = tf.cast(tf.cast(tf.reduce_min(size), tf.float32) * workloads.CENTER_FRACTION, tf.int32)
    return tf.concat([(size - side) // 2, [side, side]], 0)


def _decode_box(encoded: tf.Tensor, job: Job) -> tf.Tensor:
    choose_box = _random_box if job.workload.is_training else _center_box
    if job.shards.image_format == "JPEG":
        box = choose_box(tf.image.extract_jpeg_shape(encoded)[:2])
        return tf.image.decode_and_crop_jpeg(encoded, box, channels=3)
    image = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    top, left, height, width = tf.unstack(choose_box(tf.shape(image)[:2]), 4)
    return image[top : top + height, left : left + width]


def _rand_augment(image: tf.Tensor, exclude_ops: Sequence[str] = ()) -> tf.Tensor:
    augmenter = model_garden.import_augment().RandAugment(
        num_layers=workloads.AUGMENT_LAYERS,
        magnitude=workloads.AUGMENT_MAGNITUDE,
        translate_const=workloads.TRANSLATE_PIXELS,
        exclude_ops=exclude_ops,
    )
    return tf.ensure_shape(augmenter.distort(image), image.shape)


def normalized(sample: Tensors) -> Tensors:
    """Works on whole rows of pixels: broadcasting over three channels is several times slower."""
    image = tf.cast(sample["image"], tf.float32)
    rows = tf.reshape(image, [-1, workloads.PHOTO_SIDE * 3])
    mean, std = (tf.constant(c * workloads.PHOTO_SIDE) for c in (workloads.MEAN, workloads.STD))
    return sample | {"image": tf.reshape((rows - mean) * (1 / std), image.shape)}


def _photo(encoded: tf.Tensor, job: Job, normalize: bool) -> Tensors:
    workload = job.workload
    size = [workloads.PHOTO_SIDE] * 2
    image = tf.image.resize(_decode_box(encoded, job), size, antialias=workload.antialias)
    if workload.rand_augment or not normalize:
        image = tf.cast(image, tf.uint8)
    if workload.is_training:
        image = tf.image.random_flip_left_right(image)
    if workload.rand_augment:
        image = _rand_augment(image)
    return normalized({"image": image}) if normalize else {"image": image}


def _weak_view(encoded: tf.Tensor) -> Tensors:
    image = tf.image.random_flip_left_right(tf.io.decode_png(encoded, channels=3))
    padding = [workloads.SMALL_PADDING] * 2
    padded = tf.pad(image, [padding, padding, [0, 0]], mode="REFLECT")
    return {"weak": tf.image.random_crop(padded, [workloads.SMALL_SIDE, workloads.SMALL_SIDE, 3])}


def _both_views(encoded: tf.Tensor) -> Tensors:
    views = _weak_view(encoded)
    strong = _rand_augment(views["weak"], exclude_ops=["Cutout"])
    cutout = model_garden.import_augment().cutout
    return views | {"strong": cutout(strong, workloads.SMALL_CUTOUT // 2, workloads.FILL)}


def _records(paths: Sequence[Path]) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(list(map(str, paths))).repeat()


def _batched(
    records: tf.data.Dataset, render: Callable[[tf.Tensor], Tensors], rows: int
) -> tf.data.Dataset:
    def sample(record: tf.Tensor) -> Tensors:
        features = tf.io.parse_single_example(record, _FEATURES)
        return render(features[IMAGE_KEY]) | {"label": features[LABEL_KEY]}

    return records.map(sample, num_parallel_calls=tf.data.AUTOTUNE).batch(rows, drop_remainder=True)


def _joined(labeled: Tensors, unlabeled: Tensors) -> Tensors:
    return unlabeled | {key: tf.concat([labeled[key], unlabeled[key]], 0) for key in labeled}


def make_dataset(job: Job, normalize: bool) -> tf.data.Dataset:
    workload = job.workload
    sources = [
        _records(paths).shuffle(math.ceil(_SHUFFLED_SHARE * rows * job.shards.steps_per_pass))
        for paths, rows in zip(job.shards.sources, workload.source_rows, strict=True)
    ]
    if workload.recipe == "two_views":
        parts = map(_batched, sources, (_weak_view, _both_views), workload.source_rows)
        return tf.data.Dataset.zip(*parts).map(_joined).prefetch(tf.data.AUTOTUNE)
    if workload.is_training:
        # Mixing records rather than batches saves a copy of the pixels.
        turns = tf.constant([0] + [1] * workload.data_ratio, tf.int64)
        choices = tf.data.Dataset.from_tensor_slices(turns).repeat()
        records = tf.data.Dataset.choose_from_datasets(sources, choices)
    else:
        records = _records(job.shards.paths)
    batches = _batched(records, lambda image: _photo(image, job, normalize), workload.batch_size)
    return batches.prefetch(tf.data.AUTOTUNE)


@contextlib.contextmanager
def open_batches(job: Job) -> Iterator[Batches]:
    yield make_dataset(job, job.workload.normalize).as_numpy_iterator()
