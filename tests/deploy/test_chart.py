"""What the chart renders, and what it refuses."""

import re

import pytest
from charts import (
    CHART,
    CONFIG,
    EVERYTHING,
    ONE_SERVER,
    ROOT,
    SHARED_LABELS,
    TRAINER,
    WITH_LABELS,
    RefusedError,
    claim,
    find,
    pod_of,
    render,
    run,
)

HOST_FOLDER = {"hostPath": {"path": "/srv"}}
MISTAKES = {
    "image is required": {"image": ""},
    "config is required": {"config": ""},
    "as from --set-file": {"config": "config.yaml"},
    "config must be .* line 2": {"config": "datasets:\n\t- a"},
    "want string": {"config": {"datasets": {}}},
    "'replicaCount' not allowed": {"replicaCount": 3},
    "above autoscaling.maxReplicas": {"replicas": 9},
    "resources.limits.memory": {"resources": {"limits": {"memory": None}}},
    "leave security.tlsSecret unused": {"security": {"insecure": True, "tlsSecret": "mine"}},
    "would let anyone read": {"security": {"requireToken": False}},
    "is .photos-.*start it with /data/": {"config": CONFIG.replace("/data/", "")},
    '"/database/b".* no volume': {
        "config": CONFIG.replace("/data/photos-*", "[/data/a, /database/b]")
    },
    '"/mnt/b".* no volume': {"config": CONFIG.replace("/data/photos-*", "'/data/a, /mnt/b'")},
    'asset "mean"': {"config": CONFIG + "assets: {mean: mean.xml}"},
    "set volumes.data": {"volumes": {"data": None}},
    "set volumes.labels": {"config": WITH_LABELS},
    "no writable volume": {**SHARED_LABELS, "config": WITH_LABELS.replace("/labels/", "/data/")},
    "deleted with the pod": {
        **ONE_SERVER,
        **SHARED_LABELS,
        "volumes": {"labels": {"emptyDir": {}}},
    },
    "cannot share that volume": {
        **SHARED_LABELS,
        "replicas": 1,
        "volumes": {"labels": HOST_FOLDER},
    },
    '"cache" and "data" are both the claim "data"': {"volumes": {"cache": claim("data")}},
    '"data" and "more" are both': {"extraVolumes": [{"name": "more", **claim("data")}]},
    "indexDir is": {"indexDir": "/cache/indexes"},
    "would not reach the servers": {"indexJob": {"enabled": True}},
    "would read all the data": {"indexJob": {"enabled": True, "pods": 2}},
    "trainer.image is required": {"trainer": TRAINER | {"image": ""}},
    "model would be lost": {"trainer": TRAINER | {"checkpoints": {"emptyDir": {}}}},
    "one of the config's: train": {"trainer": TRAINER | {"pipeline": "trian"}},
    "must divide": {"trainer": TRAINER | {"ranks": 3}},
    "set trainer.certSecret": {"trainer": TRAINER, "security": {"clientCaSecret": "ca"}},
}
NO_MISTAKES = {
    "buckets": {
        "config": WITH_LABELS.replace("/data", "s3://data").replace("/labels", "gs://labels"),
        "volumes": {"data": None},
    },
    "one server": {**ONE_SERVER, **SHARED_LABELS, "volumes": {"labels": HOST_FOLDER}},
    "one node": {
        **SHARED_LABELS,
        "volumes": {"labels": HOST_FOLDER},
        "nodeSelector": {"kubernetes.io/hostname": "a"},
    },
    "another volume": {
        "config": CONFIG.replace("/data/", "/more/"),
        "extraVolumes": [{"name": "more", **claim("more")}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/more/"}],
    },
    "saved on Windows": {"config": "\ufeff" + CONFIG.replace("\n", "\r\n")},
    "a document marker": {"config": "\n  \n---\n" + CONFIG.rstrip()},
    "JSON": {"config": '{\n\t"datasets": {"a": {"inputPath": "/data/a,b"}}\n}\n'},
}


@pytest.mark.parametrize(("message", "values"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_fails_with_its_remedy(message, values):
    with pytest.raises(RefusedError, match=message):
        render(**values)


@pytest.mark.parametrize("values", NO_MISTAKES.values(), ids=list(NO_MISTAKES))
def test_the_config_arrives_as_it_was_written(values):
    assert find(render(**values), "ConfigMap")["data"] == {"config.yaml": values["config"]}


def test_the_plain_manifests_are_what_the_chart_renders(tmp_path):
    run(ROOT / "deploy/render.sh", tmp_path)
    rendered, kept = (
        {file.name: file.read_text() for file in folder.iterdir()}
        for folder in (tmp_path, ROOT / "deploy/manifests")
    )
    assert rendered == kept, "run deploy/render.sh"
    assert not any("kind: Secret" in text for text in kept.values())


def test_the_chart_has_the_programs_version():
    version = run("ladle", "--version").split()[-1]
    assert f"appVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


def test_text_stays_text():
    text = "a: \"b\" #'{{ fail 1 }}' é\n---\nkind: Pod $(REQUESTED_CPUS)"
    config = CONFIG + "# {{ fail 1 }} \\n é\nseed: 18446744073709551615\n"
    objects = render(
        image=text,
        config=config,
        indexDir="s3://" + text,
        extraArgs=[text],
        serviceAccountName=text,
        imagePullSecrets=[text],
        podAnnotations={text: text},
        env=[{"name": "A", "value": text}],
        security={"tlsSecret": text},
        trainer=TRAINER | {"args": [text]},
    )
    assert "Pod" not in {each["kind"] for each in objects}
    assert find(objects, "ConfigMap")["data"]["config.yaml"] == config
    assert find(objects, "Deployment")["spec"]["template"]["metadata"]["annotations"] == {
        text: text
    }
    pod = pod_of(objects)
    server = pod["containers"][0]
    assert server["image"] == server["env"][-1]["value"] == text
    assert pod["serviceAccountName"] == pod["imagePullSecrets"][0]["name"] == text
    assert pod["volumes"][-1]["projected"]["sources"][0]["secret"]["name"] == text
    literal = text.replace("$", "$$")
    assert {literal, "--index-dir=s3://" + literal} <= set(server["args"])
    assert pod_of(objects, "Job", "ladle-trainer")["containers"][0]["args"][-1] == literal


def test_selectors_pick_their_own_pods_only():
    objects = render(**EVERYTHING) + render(release="other", **EVERYTHING)
    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["metadata"]["labels"]
        for each in objects
        if each["kind"] in ("Deployment", "Job")
    }
    selecting = [o for o in objects if {"selector", "podSelector"} & o.get("spec", {}).keys()]
    assert len(selecting) == 14
    for each in selecting:
        selector = each["spec"].get("selector") or each["spec"]["podSelector"]
        wanted = selector.get("matchLabels", selector).items()
        picked = [name for name, labels in pods.items() if wanted <= labels.items()]
        assert picked == [each["metadata"]["name"]]


def test_a_new_config_restarts_no_server_and_a_new_server_no_trainer():
    before = render(trainer=TRAINER)
    assert pod_of(render(config=CONFIG + "# new")) == pod_of(before)
    after = render(trainer=TRAINER, image="ladle:newer", replicas=3)
    assert find(after, "Job", "ladle-trainer") == find(before, "Job", "ladle-trainer")


def test_an_empty_list_of_peers_admits_nobody():
    policy = find(render(networkPolicy={"scrapers": []}), "NetworkPolicy")["spec"]
    assert policy["ingress"] == [{"ports": [{"port": 50051}], "from": [{"podSelector": {}}]}]


def test_only_a_lone_server_with_a_claim_stops_before_its_successor_starts():
    def unavailable(**values):
        strategy = find(render(**values), "Deployment")["spec"]["strategy"]
        return strategy["rollingUpdate"]["maxUnavailable"]

    assert unavailable() == unavailable(**ONE_SERVER, **NO_MISTAKES["buckets"]) == 0
    assert unavailable(**ONE_SERVER) == 1


def test_the_indexing_job_runs_its_pods_side_by_side():
    objects = render(indexDir="s3://bucket/indexes", indexJob={"enabled": True, "pods": 16})
    job = find(objects, "Job", "ladle-index")["spec"]
    assert (job["completionMode"], job["completions"], job["parallelism"]) == ("Indexed", 16, 16)
    assert "--records-only" in pod_of(objects, "Job", "ladle-index")["containers"][0]["args"]


def test_the_indexing_job_of_an_upgrade_goes_where_a_lone_server_holds_the_claims():
    def affinity(*flags, **values):
        indexed = {"indexDir": "s3://bucket/indexes", "indexJob": {"enabled": True}}
        objects = render(*flags, **indexed, **values, affinity={"nodeAffinity": {}})
        return find(objects, "Job", "ladle-index")["spec"]["template"]["spec"]["affinity"]

    assert affinity(**ONE_SERVER) == affinity("--is-upgrade") == {"nodeAffinity": {}}
    beside = affinity("--is-upgrade", **ONE_SERVER)
    (term,) = beside["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["labelSelector"] == find(render(), "Deployment")["spec"]["selector"]
    assert "nodeAffinity" in beside


def test_servers_start_strictly_and_can_be_scraped_over_ipv6():
    server = find(render(ipv6=True), "Deployment")["spec"]["template"]["spec"]["containers"][0]
    assert {"--strict", "--metrics-listen=[::]:9090"} <= set(server["args"])


def test_one_claim_for_data_and_labels_is_one_volume_mounted_twice():
    objects = render(**EVERYTHING | {"volumes": {"labels": claim("data")}})
    for pod in (pod_of(objects), pod_of(objects, "Job", "ladle-index")):
        (volume,) = [each for each in pod["volumes"] if "persistentVolumeClaim" in each]
        assert volume["persistentVolumeClaim"] == {"claimName": "data"}
        mounts = [m for m in pod["containers"][0]["volumeMounts"] if m["name"] == volume["name"]]
        assert {m["mountPath"]: m.get("readOnly") for m in mounts} == {
            "/data": True,
            "/labels": None,
        }


def test_two_default_pods_fit_what_a_20_gib_node_has_left():
    request = pod_of(render())["containers"][0]["resources"]["requests"]["ephemeral-storage"]
    assert 2 * int(request.removesuffix("Gi")) <= 16


def test_a_service_mesh_is_told_to_pass_the_grpc_port_through():
    ports = {port["name"]: port for port in find(render(), "Service")["spec"]["ports"]}
    assert ports["grpc"]["appProtocol"] == "tcp"


def test_the_ranks_of_the_trainer_do_not_share_one_back_off():
    job = find(render(trainer=TRAINER), "Job", "ladle-trainer")["spec"]
    assert job["backoffLimitPerIndex"] > 0
    assert job["maxFailedIndexes"] == 0
    assert "backoffLimit" not in job


def test_the_manual_names_values_that_exist():
    pages = ("docs/guide/cluster.md", "docs/reference/kubernetes.md")
    page = "".join((ROOT / each).read_text() for each in pages)
    lines = re.findall(r"^helm (?:install|upgrade) .*?[^\\]$", page, re.MULTILINE | re.DOTALL)
    assert len(lines) >= 3
    settings = [word for line in lines for word in re.findall(r"--set[ =]'?([^\s']+)", line)]
    objects = render(*(f"--set={each}" for each in settings), config=WITH_LABELS)
    assert find(objects, "Job", "ladle-trainer")["spec"]["completions"] == 8
