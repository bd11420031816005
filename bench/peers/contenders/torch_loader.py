"""PyTorch's DataLoader, around either library of transforms."""

from collections.abc import Callable

import torch  # type: ignore[import-not-found]
from torch.utils.data import DataLoader, default_collate  # type: ignore[import-not-found]

from bench.peers.contenders.records import Record, Records, Sample, collate
from bench.peers.job import Batches, Job
from bench.peers.workloads import MEAN, PHOTO_SIDE, STD


class _Samples:
    def __init__(self, records: Records, render: Callable[[Record], Sample]) -> None:
        self._records = records
        self._render = render

    def __getitem__(self, number: int) -> Sample:
        return self._render(self._records[number])


def normalized(images: torch.Tensor) -> torch.Tensor:
    """Done in the trainer, since float32 is slow to pass through shared memory."""
    # Broadcasting is fast only along long rows.
    if images.shape[1] == 3:
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    else:
        mean, std = (torch.tensor(values).repeat(PHOTO_SIDE, 1) for values in (MEAN, STD))
    result = torch.empty(images.shape)
    # One image at a time stays in the CPU's cache.
    for image, target in zip(images, result, strict=True):
        target.copy_(image).sub_(mean).div_(std)
    return result


def finished(loader: DataLoader, job: Job) -> Batches:
    for batch in loader:
        if job.workload.normalize:
            batch["image"] = normalized(batch["image"])
        yield {key: tensor.numpy() for key, tensor in batch.items()}


def load(job: Job, render: Callable[[Record], Sample]) -> Batches:
    """`render` gives uint8 images, in either layout."""
    # The workers already fill the cores.
    torch.set_num_threads(1)
    records = Records(job)
    loader = DataLoader(
        _Samples(records, render),
        # An endless sampler, so that the workers never pause between passes.
        batch_sampler=records.steps(),
        # `default_collate` stacks straight into shared memory.
        collate_fn=lambda samples: collate(samples, default_collate),
        num_workers=job.cores,
        multiprocessing_context="fork",
        in_order=False,
    )
    return finished(loader, job)
