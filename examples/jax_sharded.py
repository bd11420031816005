"""Trains a small JAX model on batches that are sharded over all devices: here two, on the CPU.

./dev example examples/jax_sharded.py
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ladle.jax
from examples import shapes

EPOCHS = 15
Weights = list[Any]


def predict(weights: Weights, images: Any) -> Any:
    *kernels, dense = weights
    for kernel, stride in zip(kernels, (2, 1), strict=True):
        images = jax.lax.conv_general_dilated(
            images, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        images = jax.nn.relu(images)
    return images.max((1, 2)) @ dense


def loss(weights: Weights, images: Any, labels: Any) -> Any:
    log_probabilities = jax.nn.log_softmax(predict(weights, images))
    return -jnp.take_along_axis(log_probabilities, labels[:, None], 1).mean()


def train_step(weights: Weights, speeds: Weights, images: Any, labels: Any) -> Any:
    gradients = jax.grad(loss)(weights, images, labels)
    speeds = [0.9 * speed + gradient for speed, gradient in zip(speeds, gradients, strict=True)]
    return [weight - 0.02 * speed for weight, speed in zip(weights, speeds, strict=True)], speeds


def count_right(weights: Weights, batch: dict[str, Any]) -> Any:
    return ((predict(weights, batch["image"]).argmax(1) == batch["label"]) & batch["valid"]).sum()


def main() -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    mesh = Mesh(np.array(jax.devices()), ("data",))
    by_rows = NamedSharding(mesh, PartitionSpec("data"))
    rng = np.random.default_rng(0)
    layers = [(5, 5, 3, 16), (3, 3, 16, 32), (32, shapes.CLASSES)]
    start = [rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape) for shape in layers]
    weights = jax.device_put(start, NamedSharding(mesh, PartitionSpec()))
    speeds = [0 * weight for weight in weights]
    step, count = jax.jit(train_step), jax.jit(count_right)

    with (
        shapes.serve() as address,
        ladle.jax.Loader(address, "train", sharding=by_rows, steps_per_epoch="pass") as train,
        ladle.jax.Loader(address, "test", sharding=by_rows) as test,
    ):
        for _ in range(EPOCHS):
            for batch in train:
                weights, speeds = step(weights, speeds, batch["image"], batch["label"])
                # On the CPU, many steps in flight can starve each other's all-reduce of threads.
                jax.block_until_ready(weights)
        right = sum(count(weights, batch).item() for batch in test)
        print(f"{train.step} steps on {mesh.size} devices; waited {train.wait_seconds:.2f} s")
    print(f"test accuracy: {right / shapes.RECORDS['test']:.3f}")


if __name__ == "__main__":
    main()
