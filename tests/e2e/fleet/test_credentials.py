"""Both clients against servers with TLS and tokens."""

import contextlib
import dataclasses
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

import ladle
from commands import run
from devtools.certificates import Authority
from ladle._addresses import Address
from ladle._credentials import Dialer
from support import digest, metrics, read, served, take, wait_until

NAME = "ladle.test"
TOKEN = "first-token-0123456789abcdef"
OTHER_TOKEN = "second-token-0123456789abcdef"
UNKNOWN_TOKEN = "unknown-token-0123456789abcdef"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    ca, stranger = Authority(folder), Authority(folder, "stranger")
    ca.issue("server", [f"DNS:{NAME}"])
    ca.issue("trainer")
    stranger.issue("outsider")
    (folder / "tokens").write_text(f"# newest first\n{TOKEN}\n{OTHER_TOKEN}\n")
    (folder / "unknown").write_text(UNKNOWN_TOKEN)
    return folder


@pytest.fixture(scope="module")
def servers(config, files):
    tls = {"tls_cert": files / "server.crt", "tls_key": files / "server.key"}
    serve = functools.partial(ladle.serve, config, listen="127.0.0.1:0")
    with (
        serve(token_file=files / "tokens", **tls) as token,
        serve(tls_client_ca=files / "ca.crt", **tls) as mutual,
        serve(token_file=files / "tokens") as plain_token,
        serve() as plain,
    ):
        yield {"token": token, "mutual": mutual, "plain token": plain_token, "plain": plain}


TRUSTING = {"ca_file": "ca.crt", "server_name": NAME}
WITH_TOKEN = {**TRUSTING, "token_file": "tokens"}
WITH_CERTIFICATE = {**TRUSTING, "cert_file": "trainer.crt", "key_file": "trainer.key"}


def placed(settings, files):
    return {k: str(files / v) if k.endswith("_file") else v for k, v in settings.items()}


def python_arguments(address, settings):
    credentials = ladle.Credentials(**settings)
    assert ladle.Client(address, credentials=credentials).pipelines()
    with ladle.Loader(address, "train", credentials=credentials) as loader:
        next(loader)


def python_environment(address, settings):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"LADLE_{name.upper()}", value)
        with ladle.Loader(address, "train") as loader:
            next(loader)


def run_bench(address, flags=(), environment=()):
    arguments = ["bench", address, "train", "--steps=1", "--timeout=300", *flags]
    result = run(*arguments, env={**os.environ, **dict(environment)})
    if result.returncode:
        raise ladle.LadleError(result.stderr.splitlines()[-1])


def bench_flags(address, settings):
    run_bench(address, [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()])


def bench_environment(address, settings):
    run_bench(address, environment={f"LADLE_{k.upper()}": v for k, v in settings.items()})


every_way = pytest.mark.parametrize(
    "connect", [python_arguments, python_environment, bench_flags, bench_environment]
)
both_clients = pytest.mark.parametrize("connect", [python_environment, bench_flags])


@every_way
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("token", WITH_TOKEN),
        ("mutual", WITH_CERTIFICATE),
        ("plain token", {"token_file": "tokens"}),
    ],
)
def test_the_right_credentials_get_batches(servers, files, connect, kind, settings):
    connect(servers[kind].address, placed(settings, files))


@both_clients
@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("token", TRUSTING, "token"),
        ("token", {**WITH_TOKEN, "token_file": "unknown"}, "token"),
        ("token", {**WITH_TOKEN, "ca_file": "stranger.crt"}, "not signed by the CA"),
        ("token", {**WITH_TOKEN, "server_name": "other.test"}, "for another name"),
        ("token", {"ca_file": "ca.crt", "token_file": "tokens"}, "for another name"),
        ("token", {}, "the server uses TLS"),
        ("plain", TRUSTING, "the server does not use TLS"),
        ("mutual", TRUSTING, "wants a client certificate"),
        (
            "mutual",
            {**TRUSTING, "cert_file": "outsider.crt", "key_file": "outsider.key"},
            "hangs up on this client's certificate",
        ),
        ("mutual", {**WITH_CERTIFICATE, "key_file": "outsider.key"}, "not the certificate's"),
    ],
)
def test_a_mistake_is_named_without_waiting(servers, files, connect, kind, settings, cause):
    in_python = connect.__name__.startswith("python")
    with pytest.raises(ladle.AccessError if in_python else ladle.LadleError, match=cause) as raised:
        connect(servers[kind].address, placed(settings, files))
    assert "0123456789" not in str(raised.value)


@both_clients
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ca_file": "absent"}, "cannot read ca_file .*absent: No such file"),
        ({"ca_file": "tokens"}, "ca_file .*tokens is not a PEM file"),
        ({"cert_file": "trainer.crt"}, "must be given together"),
        ({"token_file": "/dev/null"}, "holds no token"),
        ({"token_file": "/dev/zero"}, "larger than 4 MiB"),
        ({"token_file": "ca.crt"}, "not one word of ASCII"),
    ],
)
def test_an_unusable_file_is_named(server, files, connect, settings, cause):
    with pytest.raises(ladle.LadleError, match=cause):
        connect(server.address, placed(settings, files))


@both_clients
def test_files_as_windows_saves_them(servers, files, tmp_path, connect):
    for name in ("ca.crt", "tokens"):
        text = "\ufeff\n" + (files / name).read_text()
        (tmp_path / name).write_text(text, encoding="utf-8", newline="\r\n")
    connect(servers["token"].address, placed(WITH_TOKEN, tmp_path))


def test_replicas_dialled_by_address_must_have_the_name(servers, files, server, monkeypatch):
    port = int(servers["token"].address.rpartition(":")[2])
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", ("127.0.0.1", port))]
    )
    credentials = ladle.Credentials(ca_file=files / "ca.crt", token_file=files / "tokens")
    with ladle.Loader(f"{NAME}.:{port}", "train", credentials=credentials) as loader:
        assert digest(take(loader, 3)) == digest(read(server, "train", 3))
    with pytest.raises(ladle.AccessError, match="for another name"):
        ladle.Loader(f"other.test:{port}", "train", credentials=credentials)


def test_a_token_leaves_the_machine_in_plaintext_only_if_asked(files, monkeypatch):
    credentials = ladle.Credentials(token_file=files / "tokens")
    assert Dialer(credentials).uses_tls(loopback=False)
    assert not Dialer(dataclasses.replace(credentials, tls=False)).uses_tls(loopback=False)
    monkeypatch.setenv("LADLE_TLS", "0")
    assert not Dialer(credentials).uses_tls(loopback=False)


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.9:1", True),
        ("[::1]:1", True),
        ("unix:/run/ladle", True),
        ("192.0.2.1:1", False),
        ("[2001:db8::1]:1", False),
        ("ipv4:192.0.2.1:1", False),
    ],
)
def test_which_addresses_are_on_this_machine(text, loopback):
    assert [replica.loopback for replica in Address(text).replicas()] == [loopback]


@pytest.mark.parametrize("renewed", ["token", "certificate"])
def test_renewed_files_are_used_by_the_next_stream(serve, config, files, tmp_path, server, renewed):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    tls = {"tls_cert": files / "server.crt", "tls_key": files / "server.key"}
    before = serve(config, tls_client_ca=files / "ca.crt", token_file=files / "tokens", **tls)
    if renewed == "token":
        after = serve(config, tls_client_ca=files / "ca.crt", token_file=files / "unknown", **tls)
        replacements = {"tokens": "unknown"}
    else:
        after = serve(config, tls_client_ca=files / "stranger.crt", **tls)
        replacements = {"trainer.crt": "outsider.crt", "trainer.key": "outsider.key"}
    credentials = ladle.Credentials(**placed({**WITH_TOKEN, **WITH_CERTIFICATE}, tmp_path))
    addresses = [before.address, after.address]
    with ladle.Loader(
        addresses, "train", prefetch=1, timeout=20, credentials=credentials
    ) as loader:
        batches = take(loader, 3)
        for old, new in replacements.items():
            shutil.copy(files / new, tmp_path / old)
        before.process.kill()
        batches += take(loader, 6)
    assert digest(batches) == digest(read(server, "train", 9))


@contextlib.contextmanager
def training(client, address, token_file):
    """A trainer that reads for as long as the context lasts, and must not fail."""
    if client == "python":
        program = "import ladle, sys\nfor _ in ladle.Loader(sys.argv[1], 'train', prefetch=1): pass"
        command = [sys.executable, "-c", program, address]
    else:
        command = ["ladle", "bench", address, "train", "--prefetch=1", "--seconds=1e6"]
        command += ["--timeout=300"]
    with subprocess.Popen(command, env={**os.environ, "LADLE_TOKEN_FILE": token_file}) as trainer:
        try:
            yield
            assert trainer.poll() is None
        finally:
            trainer.kill()


@pytest.mark.parametrize("client", ["python", "c++"])
def test_a_token_may_be_rotated_at_the_server_first(serve, config, tmp_path, client):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    theirs.write_text(TOKEN)
    ours.write_text(TOKEN)
    own = serve(config, token_file=theirs)
    with training(client, own.address, ours):
        wait_until(lambda: served(own))
        theirs.write_text(OTHER_TOKEN)
        own.process.send_signal(signal.SIGHUP)
        # The first is the open stream's end; the others are attempts to open another.
        wait_until(lambda: metrics(own)['ladle_auth_failures_total{reason="unknown_token"}'] > 2)
        before = served(own)
        ours.write_text(OTHER_TOKEN)
        wait_until(lambda: served(own) > before + 5)


def test_a_file_caught_being_rewritten_keeps_its_last_content(servers, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    credentials = ladle.Credentials(**placed(WITH_TOKEN, tmp_path))
    with ladle.Loader(servers["token"].address, "train", credentials=credentials) as loader:
        (tmp_path / "tokens").write_text("")
        (tmp_path / "ca.crt").unlink()
        assert len(take(loader, 2)) == 2
