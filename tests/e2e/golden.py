"""Inputs that no library's version can change, and the hashes of what Ladle makes of them."""

import numpy as np
from PIL import Image

from devtools import images
from support import NORMALIZE, pipeline, record


def records():
    result = []
    for i in range(10):
        y, x, c = np.indices((45 + i, 61 - i, 3))
        pixels = (y * (c + 2) + x * (i + 1) + (x * y * 7919 + c) % 41).astype(np.uint8)
        result.append(record(images.encode(Image.fromarray(pixels // 2 + 30), "BMP"), i))
    return result


def every_kernel(dataset):
    filters = ["nearest", "linear", "cubic", "lanczos"]
    choices = [
        {"auto_augment": {"translate_const": 9}},
        "three_augment",
        "pillow_auto_augment",
        "fixmatch_rand_augment",
        {"trivial_augment_wide": {"interpolation": "linear"}},
        {"torchvision_color_jitter": {"contrast": 0.5, "hue": 0.3}},
        {"cntk_color": {"brightness_radius": 0.3, "saturation_radius": 0.5}},
        {"gaussian_blur": {"kernel_size": 7}},
    ]
    transforms = [
        {"random_resized_crop": {"size": 50, "variant": "model_garden", "interpolation": filters}},
        {"cntk_scale": {"size": [31, 37], "scale_mode": "pad", "interpolation": filters}},
        {"random_choice": choices},
        NORMALIZE,
        "random_erasing",
    ]
    mixing = {"num_classes": 11, "batch_transforms": ["mixup_and_cutmix"]}
    return pipeline(dataset, 64, transforms, dtype="bfloat16", layout="chw", **mixing)


def recipe_ops(dataset):
    choices = [
        {"timm_rand_augment": "rand-m9-mstd0.5-inc1"},
        {"timm_rand_augment": "rand-m7-n3-p1-mstd101-t3aw"},
        {"timm_auto_augment": {"sub_policies": [[["GaussianBlurRand", 0.9, 10]]]}},
        {"torchvision_auto_augment": {"v1": True}},
        {"torchvision_color_jitter": {"hue": 0.5, "pillow_hue": True}},
        {"pillow_gaussian_blur": {"radius": [0, 4]}},
        {"random_rotation": {"degrees": 180, "interpolation": "cubic"}},
        {"random_affine": {"degrees": 9, "translate": [0.1, 0.2], "shear_y": 20}},
    ]
    transforms = [
        {"resize": {"size": [40, 36], "fit": "inside"}},
        {"random_crop": {"size": [31, 37], "pad_if_needed": True, "fill": 9}},
        {"random_choice": {"transforms": choices, "weights": [3, 2, 1, 1, 1, 1, 1, 1]}},
        NORMALIZE,
        {"random_erasing": {"variant": "timm", "mode": "rand", "max_count": 3}},
    ]
    mixing = [
        {"mixup_and_cutmix": {"mode": "elem", "prob": 0.6, "cutmix_minmax": [0.2, 0.8]}},
        {"mixup_and_cutmix": {"mode": "batch", "roll": True}},
    ]
    fields = {"dtype": "float32", "num_classes": 11, "batch_transforms": mixing}
    return pipeline(dataset, 64, transforms, **fields)


PIPELINES = {
    "every_kernel": every_kernel("data"),
    "recipe_ops": recipe_ops("data"),
    "crops": pipeline("data", 16, [{"random_resized_crop": {"size": [24, 31]}}, "random_flip"]),
    "windowed": pipeline(
        "data",
        16,
        [{"random_crop": {"size": 40, "padding": 6}}, {"cutout": {"size": 9}}],
        shuffle_buffer_size=4,
    ),
    "rand_augment": pipeline(
        "data",
        64,
        [
            {"resize": {"size": 33, "antialias": False}},
            {"rand_augment": {"magnitude": 7, "magnitude_std": 2, "cutout_const": 8}},
            NORMALIZE,
        ],
        dtype="float16",
    ),
}

EXPECTED = {
    "every_kernel": "4bdcc59b7479811f",
    "recipe_ops": "5b4c21f6342d0036",
    "crops": "27a65de942f23d21",
    "windowed": "00e8b82be9397635",
    "rand_augment": "93a419d10db1311e",
}
