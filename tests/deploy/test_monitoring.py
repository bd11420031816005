"""Every query of the dashboard and the rules, on a real Prometheus that scrapes a real server."""

import contextlib
import json
import re
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest
from charts import CONFIG, find
from processes import Process, free_ports

import ladle
from devtools import tfrecord
from support import pipeline, record, take

HEAVY = [{"resize": {"size": 1024}}, *["equalize"] * 8, {"resize": {"size": 8}}]
VARIABLES = {"$__rate_interval": "1m", "$namespace": "ladle", "$job": "ladle", "$pipeline": ".*"}


class Prometheus(Process):
    def __init__(self, folder, target, rules):
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        self._start = time.time()
        static = {"targets": [target], "labels": {"namespace": "ladle"}}
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "ladle", "static_configs": [static]}],
        }
        # A rate is right only once its series is as old as its window.
        (folder / "rules.json").write_text(json.dumps(rules).replace("[2m]", "[4s]"))
        (folder / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", f"--web.listen-address={self.address}"]
        super().__init__(command, folder / "prometheus.log", cwd=folder)

    def get(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as answer:
            return json.load(answer)["data"]

    def query(self, text):
        """The series that it has given at any time, since one late scrape leaves a gap in all."""
        for name, value in VARIABLES.items():
            text = text.replace(name, value)
        found = self.get("query_range", query=text, start=self._start, end=time.time(), step=0.25)
        return [s for s in found["result"] if any(value != "NaN" for _, value in s["values"])]

    def is_ready(self):
        try:
            return bool(self.query("ladle_ready"))
        except urllib.error.HTTPError as error:
            error.close()
        except urllib.error.URLError:
            pass
        return False


def test_every_query_has_data_and_a_starved_trainer_is_noticed(deploy, records, tmp_path):
    node = deploy(
        config=CONFIG.replace("datasets:", "datasets:\n  broken: {input_path: /data/broken}"),
        monitoring={"alerts": True, "dashboard": True},
    )
    tfrecord.write_shard(node.claim("data") / "broken", [*records, record(b"no image", 0)])
    rules = find(node.objects, "PrometheusRule")["spec"]
    dashboard = json.loads(find(node.objects, "ConfigMap", "ladle-dashboard")["data"]["ladle.json"])
    server = node.start_server()

    with contextlib.ExitStack() as stack:
        prometheus = stack.enter_context(Prometheus(tmp_path, server.metrics_address, rules))

        def loader(spec, **overrides):
            options = {"overrides": overrides or None, "credentials": node.credentials()}
            return stack.enter_context(ladle.Loader(server.address, spec, **options))

        def pending():
            return {each["metric"]["alertname"] for each in prometheus.query("ALERTS")}

        prometheus.wait_until(prometheus.is_ready)
        with pytest.raises(ladle.DataError):
            take(loader("train", sources=[{"dataset": "broken"}]), 3)
        # This one never asks for another batch.
        next(loader(pipeline("photos", 1)))
        trainer = loader("train", transforms=HEAVY)
        wanted = {"LadleWaitingForCpu", "LadleStreamErrors", "LadleBadRecords"}
        prometheus.wait_until(lambda: take(trainer, 4) and wanted <= pending())
        paused = 'ladle:stream_seconds:rate2m{pipeline="custom"} > 0'
        paused += " unless ignoring (cause) ladle:waiting"
        prometheus.wait_until(lambda: take(trainer, 4) and prometheus.query(paused))

        for panel in dashboard["panels"]:
            for target in panel.get("targets", ()):
                found = prometheus.query(target["expr"])
                assert found, target["expr"]
                for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                    assert label in found[0]["metric"], target
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert label in prometheus.query(series)[0]["metric"]

        (group,) = prometheus.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        for rule in rules["groups"][0]["rules"]:
            assert "record" not in rule or prometheus.query(rule["record"]), rule
            # An alert is empty while all is well, but what it looks at must be there.
            selectors = re.findall(r"ladle[\w:]+{.*?}", re.sub(r', cause="\w+"', "", rule["expr"]))
            assert selectors, rule
            for selector in selectors:
                assert prometheus.query(selector), selector
