"""The chart and the plain manifests on a real API server. It has no nodes, so no pod runs."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from charts import (
    EVERYTHING,
    ONE_SERVER,
    ROOT,
    SHARED_LABELS,
    TRAINER,
    RefusedError,
    claim,
    helm,
    parse,
    pod_of,
    render,
    run,
)
from processes import Process, free_ports

from devtools.certificates import Authority

pytestmark = pytest.mark.usefixtures("cluster")


def kubectl(*arguments, objects=None):
    stdin = objects and json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return run("kubectl", "--warnings-as-errors", *arguments, stdin=stdin)


def succeeds(*arguments):
    return subprocess.run(["kubectl", *arguments], capture_output=True).returncode == 0


def apply(namespace, objects, *flags):
    kubectl("apply", "-n", namespace, "--validate=strict", *flags, "-f", "-", objects=objects)


def write_kubeconfig(port, authority):
    admin = authority.issue("admin")
    user = {"client-certificate": str(admin.cert), "client-key": str(admin.key)}
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority.cert)}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    Path(os.environ["KUBECONFIG"]).write_text(json.dumps(config))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    store, peer, port = free_ports(3)
    store, peer = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
    etcd = ["etcd", f"--data-dir={folder}/etcd", f"--initial-cluster=default={peer}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    authority = Authority(folder)
    own = authority.issue("api")
    flags = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        # It would refuse a loopback address.
        "endpoint-reconciler-type": "none",
        # No controller makes the default account.
        "disable-admission-plugins": "ServiceAccount",
        "tls-cert-file": own.cert,
        "tls-private-key-file": own.key,
        "client-ca-file": authority.cert,
        "service-account-issuer": "https://127.0.0.1",
        "service-account-key-file": own.cert,
        "service-account-signing-key-file": own.key,
        "service-cluster-ip-range": "10.0.0.0/24",
    }
    api = ["kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())]
    write_kubeconfig(port, authority)
    with Process(etcd, folder / "etcd.log"), Process(api, folder / "api.log") as server:
        server.wait_until(lambda: succeeds("get", "--raw=/readyz"))
        kubectl("create", "-f", Path(__file__).with_name("operator_definitions.yaml"))
        # Discovery, which `apply` relies on, lists a kind some time after it is established.
        server.wait_until(lambda: succeeds("get", "servicemonitors,prometheusrules"))
        yield


@pytest.fixture
def namespace():
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    metadata = {"generateName": "test-", "labels": labels}
    made = [{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}]
    return kubectl("create", "-f", "-", "-o", "jsonpath={.metadata.name}", objects=made)


def with_pods(objects):
    """Adds the pods that controllers would make, since Pod Security is enforced on those alone."""
    pods = [
        {"apiVersion": "v1", "kind": "Pod", **template, "metadata": each["metadata"]}
        for each in objects
        if (template := each.get("spec", {}).get("template"))
    ]
    assert pods
    return objects + pods


def test_the_plain_manifests_apply(namespace):
    objects = [o for file in (ROOT / "deploy/manifests").iterdir() for o in parse(file.read_text())]
    apply(namespace, with_pods(objects))
    assert len(kubectl("get", "-n", namespace, "pods", "-o", "name").split()) == 3


VARIANTS = {
    "everything": EVERYTHING,
    "the longest name": {**EVERYTHING, "release": "1." + "a" * 51},
    "insecure": {**ONE_SERVER, "security": {"insecure": True}, "trainer": TRAINER},
    "every option": {
        "security": {"clientCaSecret": "clients", "requireToken": False},
        "networkPolicy": {"trainers": [], "scrapers": []},
        "volumes": {"cache": claim("cache")},
        "indexJob": {"enabled": True},
        "imagePullSecrets": ["pull"],
        "serviceAccountName": "reader",
        "env": [{"name": "AWS_REGION", "value": "here"}],
        "envFrom": [{"secretRef": {"name": "bucket"}}],
        "extraVolumes": [{"name": "more", **claim("more")}],
        "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
        "podAnnotations": {"a": "1"},
        "nodeSelector": {"pool": "cpu"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "monitoring": {"serviceMonitor": True, "labels": {"release": "prometheus"}},
        "trainer": TRAINER
        | {
            "certSecret": "own",
            "nodeSelector": {"a": "b"},
            "tolerations": [{"operator": "Exists"}],
        },
    },
}


@pytest.mark.parametrize("values", VARIANTS.values(), ids=list(VARIANTS))
def test_what_the_chart_renders_is_valid(namespace, values):
    apply(namespace, with_pods(render(namespace=namespace, **values)), "--dry-run=server")


def test_the_api_server_would_notice_a_fault(namespace):
    objects = render(podSecurityContext={"runAsUser": 0})
    with pytest.raises(RefusedError, match='forbidden: violates PodSecurity "restricted'):
        apply(namespace, with_pods(objects), "--dry-run=server")
    objects = render()
    pod_of(objects)["containers"][0]["livenesProbe"] = {}
    with pytest.raises(RefusedError, match=r"unknown field .*livenesProbe"):
        apply(namespace, objects, "--dry-run=server")


def test_secrets_are_made_once(namespace):
    def secrets():
        listed = kubectl("get", "-n", namespace, "secrets", "-l", "!owner", "-o", "json")
        return {each["metadata"]["name"]: each["data"] for each in json.loads(listed)["items"]}

    notes = helm("install", namespace=namespace)
    first = secrets()
    assert f"ladle.{namespace}.svc:50051" in notes
    assert first["ladle-token"] != first["ladle-write-token"]
    helm("upgrade", namespace=namespace, image="ladle:newer", trainer=TRAINER)
    run("helm", "uninstall", "-n", namespace, "ladle")
    helm("install", namespace=namespace)
    with pytest.raises(RefusedError, match="immutable"):
        apply(namespace, render(namespace=namespace))
    assert secrets() == first


def test_a_claim_that_one_node_holds_is_refused_for_several_servers(namespace):
    def made(name, mode):
        spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        return {**kind, "metadata": {"name": name}, "spec": spec}

    def install(**values):
        helm("install", "--dry-run=server", namespace=namespace, **SHARED_LABELS | values)

    modes = {"data": "ReadOnlyMany", "labels": "ReadWriteOnce", "shared": "ReadWriteMany"}
    apply(namespace, [made(*each) for each in modes.items()])
    with pytest.raises(RefusedError, match=r"labels_dir .* use a ReadWriteMany claim"):
        install()
    install(**ONE_SERVER)
    install(volumes={"labels": claim("shared")})


def test_the_manuals_commands_make_the_secrets_that_the_manifests_name(namespace, tmp_path):
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/reference/kubernetes.md").read_text(), re.DOTALL
    )
    (commands,) = [block for block in blocks if "openssl" in block]
    run("bash", "-ec", commands.replace("-n ladle", f"-n {namespace}"), cwd=tmp_path)
    listed = json.loads(kubectl("get", "-n", namespace, "secrets", "-o", "json"))["items"]
    made = {(each["metadata"]["name"], key) for each in listed for key in each["data"]}
    wanted = {
        (source["secret"]["name"], item["key"])
        for file, kind, name in (
            ("servers", "Deployment", "ladle"),
            ("trainer", "Job", "ladle-trainer"),
        )
        for pod in [pod_of(parse((ROOT / f"deploy/manifests/{file}.yaml").read_text()), kind, name)]
        for source in pod["volumes"][-1]["projected"]["sources"]
        for item in source["secret"]["items"]
    }
    assert made == wanted
