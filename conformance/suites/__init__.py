"""One module for each original library, which runs in that library's environment.

Each has `VERSIONS`, and `CHECKS`: functions that take a `Server` and yield findings.
"""

# The environment of each module.
SUITES = {
    "model_garden_pixels": "tensorflow",
    "model_garden_draws": "tensorflow",
    "model_garden_detection": "tensorflow",
    "torchvision_pixels": "torch",
    "torchvision_draws": "torch",
    "coco_tools": "torch",
    "cntk": "torch",
    "mindspore_ops": "mindspore",
}
