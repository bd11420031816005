"""Who may call the server, and what they may do."""

import json
import re
import socket
import ssl
import time

import grpc
import pytest

import ladle
from commands import grpcurl, refusal_to_start
from devtools import tfrecord
from devtools.certificates import Authority
from devtools.raw_client import RawStream, bearer, connect, unary
from ladle import _schema
from support import jpeg, metrics, pipeline, record, reloads, wait_until, write_config

READ, WRITE = "reader-4f1c9a7be02d", "writer-d83e5c06a1f7"


@pytest.fixture
def config(tmp_path):
    tfrecord.write_shard(tmp_path / "pool", [record(jpeg(i), i) for i in range(4)])
    datasets = {"pool": {"input_path": "pool", "labels_dir": "labels"}}
    return write_config(tmp_path, datasets, {"train": pipeline("pool", num_classes=4)})


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "read").write_text(READ + "\n")
    (tmp_path / "write").write_text(WRITE + "\n")
    return {"token_file": tmp_path / "read", "write_token_file": tmp_path / "write"}


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def tls(authority):
    identity = authority.issue("server")
    return {"tls_cert": identity.cert, "tls_key": identity.key}


def trusting(authority, identity=None):
    own = (identity.key.read_bytes(), identity.cert.read_bytes()) if identity else ()
    return grpc.ssl_channel_credentials(authority.cert.read_bytes(), *own)


def code_of(action):
    try:
        action()
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def codes(server, token=None, credentials=None):
    """How every method of the schema answers an empty request."""
    found = {}
    with connect(server.address, credentials) as channel:
        for service in ("Ladle", "LabelStore"):
            for method in _schema._pool.FindServiceByName(f"ladle.v1.{service}").methods:
                call = channel.stream_stream(f"/ladle.v1.{service}/{method.name}")
                answers = call(iter([b""]), metadata=bearer(token))
                found[method.name] = code_of(lambda answers=answers: list(answers))
    return found


def rights(server, token=None, credentials=None):
    refusals = {"UNAUTHENTICATED", "PERMISSION_DENIED", "UNAVAILABLE"}
    found = codes(server, token, credentials)
    refused = {method: code for method, code in found.items() if code in refusals}
    if not refused:
        return "write"
    writing = ["WriteLabels", "WriteCorrections", "DeleteLabelVersion"]
    if refused == dict.fromkeys(writing, "PERMISSION_DENIED"):
        return "read"
    (code,) = set(found.values())
    return code


def test_every_method_checks_the_token(serve, config, tokens):
    server = serve(config, **tokens)
    assert rights(server) == "UNAUTHENTICATED"
    assert rights(server, READ[:-1]) == "UNAUTHENTICATED"
    assert rights(server, "") == "UNAUTHENTICATED"
    assert rights(server, READ) == "read"
    assert rights(server, WRITE) == "write"
    found = metrics(server)
    assert found['ladle_auth_failures_total{reason="may_not_write"}'] == 3
    assert found['ladle_auth_failures_total{reason="unknown_token"}'] >= len(codes(server))


def test_the_client_sends_its_token_with_every_call_about_labels(serve, config, tokens):
    server = serve(config, **tokens)
    credentials = ladle.Credentials(token_file=tokens["write_token_file"])
    client = ladle.Client(server.address, credentials=credentials, timeout=30)
    with client.write_labels("pool", "first") as writer:
        writer.add(range(4), [1.0] * 4, classes=[0] * 4)
    key = client.read_labels("pool", "first")["key"][2]
    client.correct_labels("pool", "mended", {key: 3}, base="first")
    assert client.read_labels("pool", "mended")["label"].tolist() == [0, 0, 3, 0]
    client.delete_labels("pool", "mended")
    assert [each["version"] for each in client.list_labels("pool")] == ["first"]


def test_either_token_file_alone_keeps_strangers_out(serve, config, tokens):
    server = serve(config, token_file=tokens["token_file"])
    assert (rights(server), rights(server, READ)) == ("UNAUTHENTICATED", "read")
    server = serve(config, write_token_file=tokens["write_token_file"])
    assert (rights(server), rights(server, WRITE)) == ("UNAUTHENTICATED", "write")


def test_a_client_certificate_alone_may_only_read(serve, config, authority, tls, tokens, tmp_path):
    own = trusting(authority, authority.issue("trainer"))
    foreign = trusting(authority, Authority(tmp_path, "other").issue("stranger"))
    writers = tokens["write_token_file"]
    server = serve(config, **tls, tls_client_ca=authority.cert, write_token_file=writers)
    assert rights(server, None, own) == "read"
    assert rights(server, WRITE, own) == "write"
    for credentials in (foreign, trusting(authority), None):
        assert rights(server, WRITE, credentials) == "UNAVAILABLE"
    assert rights(serve(config, **tls, tls_client_ca=authority.cert), None, own) == "read"
    server = serve(config, **tls, tls_client_ca=authority.cert, **tokens)
    assert (rights(server, None, own), rights(server, READ, own)) == ("UNAUTHENTICATED", "read")


def test_reflection_needs_a_token_and_health_does_not(serve, config, tokens):
    server = serve(config, **tokens)
    assert "ladle.v1.Ladle" in grpcurl(server, "list", "-H", f"authorization: bearer {READ}")
    assert "needs a token" in grpcurl(server, "list")
    with connect(server.address) as channel:
        for version in ("v1", "v1alpha"):
            method = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
            for _ in range(50):
                answers = channel.stream_stream(method)(iter([b"\x3a\x00"]))  # list_services
                assert code_of(lambda answers=answers: next(answers)) == "UNAUTHENTICATED"
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"


def test_tokens_are_reloaded_and_a_withdrawn_one_loses_its_stream(serve, config, tokens):
    server = serve(config, **tokens)
    with (
        connect(server.address) as channel,
        RawStream(channel, READ, pipeline="train", num_steps=1) as stream,
    ):
        stream.batch()
        tokens["token_file"].write_text("not a token\n")
        wait_until(lambda: reloads(server, "tokens", "failed") > 0)
        assert rights(server, READ) == "read"
        tokens["token_file"].write_bytes(b"\xef\xbb\xbf# team a\r\n\r\n newer \r\nnewest")
        assert code_of(stream.batch) == "UNAVAILABLE"
    assert [rights(server, token) for token in (READ, "newer", "newest", "# team a")] == [
        "UNAUTHENTICATED",
        "read",
        "read",
        "UNAUTHENTICATED",
    ]
    tokens["token_file"].write_text("")
    wait_until(lambda: codes(server, "newer")["ListPipelines"] != "OK")
    assert rights(server, "newer") == rights(server) == "UNAUTHENTICATED"


def test_certificates_are_reloaded_but_never_half_a_pair(serve, config, authority, tls):
    server = serve(config, **tls)

    def presented():
        context = ssl.create_default_context(cafile=authority.cert)
        context.set_alpn_protocols(["h2"])
        host, port = server.address.split(":")
        with context.wrap_socket(
            socket.create_connection((host, int(port))), server_hostname=host
        ) as secure:
            return secure.getpeercert()["subject"][0][0][1]

    def days_left():
        expiry = metrics(server)['ladle_certificate_expiry_timestamp_seconds{certificate="server"}']
        return round((expiry - time.time()) / 86400)

    with (
        connect(server.address, trusting(authority)) as channel,
        RawStream(channel, pipeline="train", num_steps=1) as stream,
    ):
        stream.batch()
        renewed = authority.issue("renewed", days=9)
        renewed.cert.replace(tls["tls_cert"])
        wait_until(lambda: reloads(server, "tls", "failed") > 0)
        assert (presented(), days_left()) == ("server", 2)
        renewed.key.replace(tls["tls_key"])
        wait_until(lambda: reloads(server, "tls") == 1)
        assert (presented(), days_left()) == ("renewed", 9)
        stream.ask(start_step=1, num_steps=1)
        assert stream.batch()[0] == 1


def test_it_will_not_listen_beyond_loopback_half_protected(tmp_path, tls, tokens):
    # With no config, a guard that let this through would still bind nothing.
    def refusal(*flags):
        return refusal_to_start(tmp_path / "missing", "--listen", "0.0.0.0:0", *flags)

    certificate = ["--tls-cert", tls["tls_cert"], "--tls-key", tls["tls_key"]]
    token = ["--token-file", tokens["token_file"]]
    assert re.search("anyone who can reach.*--insecure", refusal())
    assert "give --token-file or --tls-client-ca" in refusal(*certificate)
    assert "unencrypted" in refusal(*token)
    assert "missing" in refusal(*certificate, *token)


def test_unusable_credentials_stop_the_start(config, authority, tls, tmp_path):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "spaced").write_text(f"{READ}\nBearer {WRITE}\n")
    other = authority.issue("other")
    for flags, message in [
        (["--tls-cert", other.cert], "go together"),
        (["--tls-client-ca", authority.cert], "needs --tls-cert"),
        (["--tls-cert", tls["tls_cert"], "--tls-key", other.key], "is not the key of"),
        (["--tls-cert", other.key, "--tls-key", other.key], "holds no certificate"),
        (["--tls-cert", other.cert, "--tls-key", other.cert], "no unencrypted private key"),
        (["--token-file", tmp_path / "empty"], "holds no token"),
        (["--write-token-file", tmp_path / "spaced"], "line 2 is not a token"),
    ]:
        said = refusal_to_start(config, *flags)
        assert message in said
        assert WRITE not in said
    assert "the path is empty" in refusal_to_start(config, "--token-file", "", status=105)


def test_no_secret_is_told(serve, config, authority, tls, tokens, capfd):
    server = serve(config, **tls, **tokens)
    with connect(server.address, trusting(authority)) as channel:
        with pytest.raises(grpc.RpcError) as refusal:
            unary(channel, "Ladle.ListPipelines", READ + "-mistyped")
        with RawStream(channel, READ, pipeline="train", num_steps=1) as stream:
            stream.batch()
            told = [
                refusal.value.details(),
                unary(channel, "Ladle.ListStreams", WRITE),
                unary(channel, "Ladle.DescribePipeline", WRITE, pipeline="train"),
                metrics(server),
            ]
    server.stop()
    text = str([*told, capfd.readouterr()])
    assert "listening on" in text
    for secret in (READ, WRITE, tls["tls_key"].read_text().splitlines()[1]):
        assert secret not in text


def test_no_request_reaches_a_path_that_the_config_did_not_declare(serve, config, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "bystander").mkdir()
    (tmp_path / "bystander" / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    server = serve(config)
    write = _schema._message("WriteLabelsRequest")
    with connect(server.address) as channel:

        def describe(**overrides):
            text = json.dumps(overrides)
            unary(channel, "Ladle.DescribePipeline", pipeline="train", overrides=text)

        def write_labels(version):
            opening = {"dataset": "pool", "version": version}
            request = write(opening=opening, index=[0], probabilities=[1, 0, 0, 0], close=True)
            call = channel.stream_stream("/ladle.v1.LabelStore/WriteLabels")
            list(call(iter([request.SerializeToString()])))

        for path in ("../bystander", str(tmp_path / "bystander"), "a/../../bystander", "..", "."):
            source = {"dataset": "pool", "labels": {"version": path}}
            for attempt in (
                lambda path=path: describe(sources=[{"dataset": path}]),
                lambda path=path: describe(datasets={"pool": {"input_path": path}}),
                lambda path=path: describe(transforms=[{"subtract_mean": {"asset": path}}]),
                lambda source=source: describe(sources=[source]),
                lambda path=path: write_labels(path),
                lambda path=path: unary(
                    channel, "LabelStore.DeleteLabelVersion", dataset="pool", version=path
                ),
            ):
                assert code_of(attempt) == "INVALID_ARGUMENT"
    assert sorted(tmp_path.rglob("*")) == before
