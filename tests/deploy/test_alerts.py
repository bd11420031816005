"""Each alert fires in its own situation and in no other, by promtool's unit tests."""

import json
import re
import shutil

import pytest
import yaml
from charts import CHART, run

RULES = CHART / "files/alerts.yaml"
# A sample a minute. Counters grow by seconds a minute: 60 is one stream or worker, all the time.
STARVED = "ladle_stream_starved_seconds_total{pipeline='p'}"
IDLE = "ladle_stream_idle_seconds_total{pipeline='p'}"
MEMORY = "ladle_stream_memory_wait_seconds_total{pipeline='p'}"
SEND, READ, DECODE = (
    f"ladle_stage_seconds_total{{pipeline='p',stage='{stage}'}}"
    for stage in ("send", "read", "decode")
)
BUSY = "ladle_worker_busy_seconds_total{}"
ERRORS = "ladle_stream_errors_total{pipeline='p',code='DATA_LOSS'}"
BAD = "ladle_bad_records_total{pipeline='p'}"
RELOAD = "ladle_last_reload_successful{what='config'}"
EXPIRY = "ladle_certificate_expiry_timestamp_seconds{certificate='server'}"
REFUSED = "ladle_refusals_total{reason='memory'}"


def rates(per_minute):
    return {series: f"0+{rate}x20" for series, rate in per_minute.items()}


HEALTHY = {
    **rates({STARVED: 20, IDLE: 35, SEND: 5, MEMORY: 0, READ: 10, DECODE: 70, BUSY: 80}),
    **rates({BAD: 0, REFUSED: 0}),
    "ladle_workers{}": "4x20",
    "ladle_ready{}": "1x20",
    "ladle_build_info{pixel_version='1'}": "1x20",
    RELOAD: "1x20",
    EXPIRY: f"{30 * 86400}x20",
}
WAITING = rates({STARVED: 54, IDLE: 1})
FULL = rates({BUSY: 235, DECODE: 225})
INDEXING = {"ladle_workers{instance='new'}": "4x20", "ladle_ready{instance='new'}": "0x20"}

# What differs from HEALTHY, and the alert that fires at the twentieth minute.
SITUATIONS = {
    "healthy": ({}, None),
    "no trainer": (rates(dict.fromkeys([STARVED, IDLE, SEND, READ, DECODE, BUSY], 0)), None),
    "busy but ahead": (FULL | rates({STARVED: 45, IDLE: 10}), None),
    "a trainer that takes nothing": (rates({STARVED: 0, IDLE: 0, SEND: 60}), None),
    "a short wait": (FULL | {STARVED: "0+20x14 334+54x5", IDLE: "0+35x14 491+1x5"}, None),
    "cpu": (WAITING | FULL, "LadleWaitingForCpu"),
    "cpu, while a new pod indexes": (WAITING | FULL | INDEXING, "LadleWaitingForCpu"),
    "storage": (WAITING | rates({BUSY: 235, READ: 165}), "LadleWaitingForStorage"),
    "memory": (WAITING | rates({MEMORY: 40}), "LadleWaitingForMemory"),
    "latency": (WAITING, "LadleWaitingWithIdleWorkers"),
    "another job's servers": ({"ladle_last_reload_successful{job='other'}": "0x20"}, None),
    "not ready": ({"ladle_ready{}": "1x15 0x4"}, "LadleNoReadyServer"),
    "gone": ({"ladle_ready{}": "1x15 stale"}, "LadleNoReadyServer"),
    "a quick restart": ({"ladle_ready{}": "1x18 0 0"}, None),
    "refusing": (rates({REFUSED: 3}), "LadleRefusingCalls"),
    "one refusal": ({REFUSED: "0x18 1 1"}, None),
    "draining": (rates({"ladle_refusals_total{reason='draining'}": 3}), None),
    "a first error": ({ERRORS: "_x18 1 1 1"}, "LadleStreamErrors"),
    "a further error": ({ERRORS: "1x18 2 2"}, "LadleStreamErrors"),
    "an old error": ({ERRORS: "1x20"}, None),
    "a bad record": ({BAD: "0x18 1 1"}, "LadleBadRecords"),
    "a bad record at once": ({BAD: "_x18 1 1 1"}, "LadleBadRecords"),
    "a new pipeline": ({BAD: "_x18 0 0 0"}, None),
    "a bad config": ({RELOAD: "1x15 0x4"}, "LadleReloadFailed"),
    "a mended config": ({RELOAD: "0x15 1x4"}, None),
    "expiring": ({EXPIRY: f"{6 * 86400}x20"}, "LadleCertificateExpiring"),
    "two versions": ({"ladle_build_info{pixel_version='2'}": "1x20"}, "LadleMixedPixelVersions"),
}


def scraped(series):
    name, given = re.fullmatch(r"(\w+){(.*)}", series).groups()
    labels = {"namespace": "n", "job": "ladle", "instance": "a"}
    labels |= dict(re.findall(r"(\w+)='(.*?)'", given))
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def unit_test(name, changes, alert):
    series = [{"series": scraped(s), "values": values} for s, values in (HEALTHY | changes).items()]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_every_alert_has_a_situation():
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {rule.get("alert") for rule in rules} == {alert for _, alert in SITUATIONS.values()}


@pytest.mark.skipif(
    not shutil.which("promtool"), reason="needs promtool, from Prometheus's release"
)
def test_alerts_fire_when_they_should_and_not_otherwise(tmp_path):
    tests = [unit_test(name, *situation) for name, situation in SITUATIONS.items()]
    (tmp_path / "tests.json").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.json")
