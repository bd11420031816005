"""Checks that a contender delivered what the workload asks for."""

import numpy as np
from numpy.typing import NDArray

from bench.peers.contenders import Contender
from bench.peers.job import Batch
from bench.peers.run import RunError
from bench.peers.workloads import MEAN, STD, Workload


def checked_views(
    batch: Batch, workload: Workload, contender: Contender
) -> dict[str, NDArray[np.uint8]]:
    """Returns each view as channels-last pixels, with any normalisation undone."""
    labels = batch["label"]
    if labels.size != workload.batch_size:
        raise RunError(f"{labels.size} labels in a batch of {workload.batch_size}")
    first_rows = np.count_nonzero(labels == 0)
    is_mixed = workload.is_training and contender.mixes_exactly
    if is_mixed and first_rows != workload.source_rows[0]:
        raise RunError(f"{first_rows} rows of the first source, not {workload.source_rows[0]}")

    views, dtype = {}, contender.float_type or workload.dtype
    for view, shape in workload.view_shapes.items():
        images = batch[view]
        # Each contender may keep the layout that is natural to it.
        if images.shape[1] == 3:
            images = images.transpose(0, 2, 3, 1)
        if images.shape != shape or images.dtype != dtype:
            raise RunError(f"{view} is {images.dtype} {images.shape}, not {dtype} {shape}")
        if workload.normalize:
            pixels = images * STD + MEAN
        else:
            pixels = images.astype(np.float64) * (255 if contender.float_type else 1)
        low, high, mean, spread = pixels.min(), pixels.max(), pixels.mean(), pixels.std()
        if not (low > -1 and high < 256 and 50 < mean < 205 and spread > 15):
            raise RunError(
                f"{view} does not look like photos: values from {low:.1f} to {high:.1f}, "
                f"mean {mean:.1f}, deviation {spread:.1f}"
            )
        views[view] = np.rint(pixels).clip(0, 255).astype(np.uint8)
    return views
