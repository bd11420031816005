"""Rendering the chart, and finding things in the result."""

import json
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/chart"
CONFIG = """\
datasets:
  photos: {input_path: /data/photos-*}
pipelines:
  train:
    global_batch_size: 8
    num_classes: 4
    sources: [{dataset: photos}]
    transforms: [random_resized_crop: {size: 32}, random_flip]
"""
WITH_LABELS = CONFIG.replace("photos-*", "photos-*, labels_dir: /labels/photos")


def claim(name):
    return {"persistentVolumeClaim": {"claimName": name}}


LEAST = {"image": "ladle:test", "config": CONFIG, "volumes": {"data": claim("data")}}
SHARED_LABELS = {"config": WITH_LABELS, "volumes": {"labels": claim("labels")}}
ONE_SERVER = {"replicas": 1, "autoscaling": {"enabled": False}}
TRAINER = {"enabled": True, "image": "trainer:test", "checkpoints": claim("checkpoints")}
EVERYTHING = {
    **SHARED_LABELS,
    "indexDir": "/labels/indexes",
    "indexJob": {"enabled": True},
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
    "trainer": TRAINER,
}


class RefusedError(Exception):
    pass


def run(*command, stdin=None, cwd=None):
    result = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        raise RefusedError(result.stderr + result.stdout)
    return result.stdout


def merged(base, more):
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return base | {key: merged(base.get(key), value) for key, value in more.items()}


def helm(verb, *flags, release="ladle", namespace="ladle", **values):
    """Runs Helm on the chart, with `values` on top of the least that it needs."""
    text = json.dumps(merged(LEAST, values), ensure_ascii=False)
    return run("helm", verb, release, CHART, "-n", namespace, "-f", "-", *flags, stdin=text)


def parse(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def render(*flags, **values):
    return parse(helm("template", *flags, **values))


def find(objects, kind, name="ladle"):
    (found,) = [o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name)]
    return found


def pod_of(objects, kind="Deployment", name="ladle"):
    return find(objects, kind, name)["spec"]["template"]["spec"]
