"""OpenCV alone, on a thread for each core. JPEGs are decoded no larger than their crops need."""

import collections
import contextlib
import itertools
import math
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2  # type: ignore[import-not-found]
import numpy as np

from bench.peers import workloads
from bench.peers.contenders.records import Records
from bench.peers.job import Batch, Batches, Job

_SIDE = workloads.PHOTO_SIDE
_REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR_BGR,
}


def _random_box(height: int, width: int) -> tuple[int, int, int, int]:
    """Top, left, height and width."""
    for _ in range(workloads.CROP_ATTEMPTS):
        area = height * width * random.uniform(*workloads.CROP_AREA)
        ratio = math.exp(random.uniform(*map(math.log, workloads.CROP_RATIO)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if rows <= height and columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return top, left, rows, columns
    return 0, 0, height, width


@contextlib.contextmanager
def open_batches(job: Job) -> Iterator[Batches]:
    cv2.setNumThreads(0)
    records = Records(job)
    # For other formats OpenCV would decode everything and then shrink it.
    factors = list(_REDUCED) if job.shards.image_format == "JPEG" else [1]

    def make_batch(numbers: list[int]) -> Batch:
        images = np.empty((len(numbers), _SIDE, _SIDE, 3), np.uint8)
        labels = np.empty(len(numbers), np.int64)
        for row, number in enumerate(numbers):
            encoded, labels[row] = records[number]
            box = _random_box(*records.image_size(number))
            factor = next((f for f in factors if min(box[2:]) >= f * _SIDE), 1)
            flags = _REDUCED[factor] & ~cv2.IMREAD_COLOR_BGR | cv2.IMREAD_COLOR_RGB
            flags |= cv2.IMREAD_IGNORE_ORIENTATION
            image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
            top, left, rows, columns = (value // factor for value in box)
            cv2.resize(image[top : top + rows, left : left + columns], (_SIDE, _SIDE), images[row])
            if random.random() < 0.5:
                cv2.flip(images[row], 1, images[row])
        return {"image": images, "label": labels}

    def batches(pool: ThreadPoolExecutor) -> Batches:
        started = (pool.submit(make_batch, numbers) for numbers in records.steps())
        ahead = collections.deque(itertools.islice(started, 2 * job.cores))
        for future in started:
            ahead.append(future)
            yield ahead.popleft().result()

    with ThreadPoolExecutor(job.cores) as pool:
        yield batches(pool)
