import contextlib
import os

import pytest
from charts import render
from processes import Node

from devtools import tfrecord
from support import jpeg, record


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings(tmp_path_factory):
    """Keeps Helm and kubectl from the user's clusters, and the clients from the user's secrets."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("HELM_", "KUBE", "AWS_", "XDG_")) or name.lower().endswith(
                "_proxy"
            ):
                patch.delenv(name)
        for name in ("CA_FILE", "CERT_FILE", "KEY_FILE", "TOKEN_FILE", "SERVER_NAME", "TLS"):
            patch.delenv(f"LADLE_{name}", raising=False)
        patch.setenv("HOME", str(home))
        patch.setenv("KUBECONFIG", str(home / "kubeconfig"))
        yield


@pytest.fixture(scope="session")
def records():
    return [record(jpeg(i, 200, 240), i % 4) for i in range(16)]


@pytest.fixture
def deploy(tmp_path, records):
    """Renders the chart onto a node whose claim `data` holds the records."""
    with contextlib.ExitStack() as stack:

        def start(**values):
            node = Node(render(**values), tmp_path, stack)
            tfrecord.write_shard(node.claim("data") / "photos-0", records)
            return node

        yield start
