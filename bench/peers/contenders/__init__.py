"""The loaders under test.

Each module has a context manager `open_batches(job, **options)`, which gives an endless iterator of
batches. One that reads a format of its own also has `convert(job, **options)`, which is not timed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.peers.job import Job

AS_STORED = "files as they are"
_JPEG_500 = "JPEG at 500 px"
_RAW_256 = "raw pixels at 256 px"


@dataclass(frozen=True)
class Contender:
    name: str
    module_name: str
    # The requirements file that its environment is made from; None for the harness's own.
    environment: str | None
    options: Mapping[str, Any] = field(default_factory=dict)
    # What it makes its batches from. A peer is compared with the Ladle that does likewise.
    reads: str = AS_STORED
    # The workloads and image formats that it can do; empty for all.
    workloads: tuple[str, ...] = ()
    image_formats: tuple[str, ...] = ()
    # Whether it has to be given the data in a format of its own.
    converts: bool = False
    # Whether its first passes leave something that speeds up the later ones.
    has_cache: bool = False
    # Whether its servers listen on every interface, with no setting to stop them.
    needs_private_network: bool = False
    # Whether each batch has the workload's share of each source, rather than one shuffle of both.
    mixes_exactly: bool = True
    # Its images' type, if it cannot give the workload's. Unnormalised ones then run from 0 to 1.
    float_type: str | None = None

    @property
    def module(self) -> str:
        return f"{__name__}.{self.module_name}"

    @property
    def is_ladle(self) -> bool:
        return self.environment is None

    def can_do(self, job: Job) -> bool:
        workloads = self.workloads or (job.workload.name,)
        image_formats = self.image_formats or (job.shards.image_format,)
        return job.workload.name in workloads and job.shards.image_format in image_formats


def _ladle(name: str, options: Mapping[str, Any], **traits: Any) -> Contender:
    return Contender(name, "ladle_service", None, options, has_cache=True, **traits)


def _ffcv(name: str, reads: str, **options: Any) -> Contender:
    return Contender(
        name, "ffcv_loader", "ffcv", options, reads, ("light",), converts=True, mixes_exactly=False
    )


def _turboloader(name: str, reads: str, float_type: str, **options: Any) -> Contender:
    traits: dict[str, Any] = {"converts": True, "mixes_exactly": False, "float_type": float_type}
    workloads = ("light", "normalize")
    return Contender(
        name, "turbo_loader", "turboloader", options, reads, workloads, ("JPEG",), **traits
    )


_LIGHT = ("light",)
CONTENDERS = {
    contender.name: contender
    for contender in (
        _ladle("ladle", {}),
        _ladle("ladle-tcp", {"over_tcp": True}),
        Contender("tf.data", "tf_data", "tensorflow"),
        Contender("tf.data-service", "tf_data_service", "tensorflow", needs_private_network=True),
        Contender(
            "tf.data-service-float32",
            "tf_data_service_float32",
            "tensorflow",
            workloads=("normalize", "full"),
            needs_private_network=True,
        ),
        Contender("torchvision", "torch_torchvision", "torch"),
        Contender("albumentations", "torch_albumentations", "torch"),
        Contender("spdl", "spdl_albumentations", "torch"),
        Contender("dali", "dali_cpu", "dali"),
        Contender("opencv", "opencv_threads", "torch", workloads=_LIGHT),
        _turboloader("turboloader", AS_STORED, "float32"),
        _ladle("ladle-500", {"max_side": 500}, reads=_JPEG_500, workloads=_LIGHT),
        _ffcv("ffcv-jpeg-500", _JPEG_500, max_side=500, raw=False),
        _ladle("ladle-256", {"max_side": 256, "raw": True}, reads=_RAW_256, workloads=_LIGHT),
        _ffcv("ffcv-raw-256", _RAW_256, max_side=256, raw=True),
        _turboloader("turboloader-raw-256", _RAW_256, "float16", raw_side=256),
    )
}
