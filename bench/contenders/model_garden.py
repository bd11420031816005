"""Imports TF Model Garden's augmentations without the rest of it.

Importing `official.vision` loads every model and task, which would add seconds and hundreds of
megabytes to tf.data's figures and tie it to an older TensorFlow.
"""

import functools
import importlib
import importlib.util
import sys
from types import ModuleType
from unittest import mock


@functools.cache
def import_augment() -> ModuleType:
    spec = importlib.util.find_spec("official.vision")
    assert spec is not None
    # A package that is already in `sys.modules` does not have its `__init__.py` run.
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Only the augmentations for object detection use these.
    sys.modules["official.vision.configs"] = mock.Mock()
    return importlib.import_module("official.vision.ops.augment")
