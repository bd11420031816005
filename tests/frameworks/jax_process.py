"""One of test_jax.py's two processes. Writes down what it finds in the global batches."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle.jax

address, coordinator, process, output = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", 2)
early = ladle.jax.Loader(address, "mixed", steps_per_epoch=5)
assert len(early) == 5
jax.distributed.initialize(
    coordinator,
    2,
    int(process),
    cluster_detection_method="deactivate",
    coordinator_bind_address=coordinator,
)
ladle.jax._finishes_on_host = lambda _: False
found = {"unsharded": next(early)["index"].tolist()}
devices = np.array(jax.devices()).reshape(2, 2)
for name, layout, axes in (
    ("by process", devices, ("a", "b")),
    ("interleaved", devices.T, ("a", "b")),
    ("shared", devices, "b"),
):
    sharding = NamedSharding(Mesh(layout, ("a", "b")), PartitionSpec(axes))
    with ladle.jax.Loader(address, "mixed", sharding=sharding) as loader:
        batch = process_allgather(next(loader), tiled=True)
    found[name] = {field: array.tolist() for field, array in batch.items()}
sharding = NamedSharding(Mesh(devices.T, ("a", "b")), PartitionSpec(("a", "b")))
teacher = jax.jit(lambda index: jax.nn.one_hot(index // 7, 3), out_shardings=sharding)
scoring = ladle.jax.Loader(address, "eval", sharding=sharding)
with scoring.write_labels("two-processes") as writer:
    for batch in scoring:
        writer.add(batch, teacher(batch["index"]))
Path(output).write_text(json.dumps(found))
