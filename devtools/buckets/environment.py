"""Dummy credentials, and the variables that point a process at a bucket on loopback."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

ACCESS_KEY, SECRET_KEY, TOKEN = "dummy-access-key", "dummy-secret-key", "dummy-gcs-token"


@contextlib.contextmanager
def pointed_at(port: int, authority: Path | None = None) -> Iterator[None]:
    """Has child processes use one loopback port for both clouds, and look nowhere else.

    Given the certificate of an `authority`, they use HTTPS and trust that.
    """
    url = f"{'https' if authority else 'http'}://127.0.0.1:{port}"
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "GOOGLE_", "GS_")) and not name.lower().endswith("_proxy")
    }
    ours = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "CLOUD_STORAGE_EMULATOR_ENDPOINT": url,
        "GCE_METADATA_ROOT": f"127.0.0.1:{port}",
        "HOME": os.devnull,  # Where Google's SDK looks for a login.
        "no_proxy": "127.0.0.1",
    }
    if authority:
        ours |= dict.fromkeys(["SSL_CERT_FILE", "AWS_CA_BUNDLE", "CURL_CA_BUNDLE"], str(authority))
    with mock.patch.dict(os.environ, kept | ours, clear=True):
        yield
