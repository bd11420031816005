"""The ways to a bucket: HTTPS, proxies, endpoints, regions and who pays. Against the stand-in."""

import contextlib
import os
import select
import socket
import socketserver
import threading

import pytest

import ladle
from commands import run
from devtools import buckets, tfrecord
from devtools.certificates import LOOPBACK, Authority
from support import jpeg, pipeline, read, record, write_config

both_clouds = pytest.mark.parametrize("scheme", ["s3", "gs"])


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def store(tmp_path, authority):
    """The stand-in, over HTTPS. `asked` has the requests to its bucket."""
    (tmp_path / "bucket").mkdir()
    tfrecord.write_shard(tmp_path / "bucket/shard", [record(jpeg(i), i) for i in range(4)])
    identity = authority.issue("store", [*LOOPBACK, "DNS:bucket.localhost"])
    with (
        buckets.StandIn(tmp_path, identity=identity) as running,
        buckets.pointed_at(running.server_port, authority.cert),
    ):
        del os.environ["AWS_CA_BUNDLE"]
        running.asked = []
        running.screen = lambda r: running.asked.append(r) if r.kind != "token" else None
        yield running


def config_for(store, scheme):
    return write_config(store.root, {"data": {"input_path": f"{scheme}://bucket/shar*"}})


def assert_is_served(store, scheme="s3"):
    with ladle.serve(config_for(store, scheme), cache_dir="") as server:
        (batch,) = read(server, pipeline("data", is_training=False))
    assert batch["label"].tolist() == [0, 1, 2, 3]


def refusal(store, scheme="s3"):
    done = run("index", config_for(store, scheme), "--cache-dir", store.root / "cache")
    assert done.returncode == 1
    return done.stdout + done.stderr


def use_profile(store, text):
    (store.root / "profiles").write_text(f"[profile ours]\n{text}\n")
    os.environ.update(AWS_CONFIG_FILE=str(store.root / "profiles"), AWS_PROFILE="ours")


@both_clouds
def test_only_the_authorities_in_ssl_cert_file_are_trusted(store, scheme):
    assert_is_served(store, scheme)
    store.asked.clear()
    os.environ["SSL_CERT_FILE"] = str(Authority(store.root, "other").cert)
    assert "SSL_CERT_FILE names the authorities" in refusal(store, scheme)
    os.environ["SSL_CERT_FILE"] = str(store.root / "absent")
    assert f"cannot read the certificate authorities in {store.root}" in refusal(store, scheme)
    assert store.asked == []


def test_a_certificate_for_another_host_is_refused(store):
    os.environ["AWS_ENDPOINT_URL"] = f"https://other.localhost:{store.server_port}"
    assert "other.localhost" in refusal(store)
    assert store.asked == []


def test_aws_ca_bundle_comes_before_ssl_cert_file(store, authority):
    os.environ["SSL_CERT_FILE"] = str(Authority(store.root, "other").cert)
    os.environ["AWS_CA_BUNDLE"] = str(authority.cert)
    assert_is_served(store)


@contextlib.contextmanager
def proxy_to(port):
    """Leads every tunnel to one port. Gives its own address, and the places that were asked for."""
    places = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            places.append(self.rfile.readline().split()[1].decode())
            while self.rfile.readline().strip():
                pass
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                while data := (side := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[side].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}", places
        finally:
            proxy.shutdown()


@both_clouds
def test_https_proxy_and_no_proxy_are_obeyed(store, scheme):
    place = f"localhost:{store.server_port}"
    with proxy_to(store.server_port) as (proxy, places):
        os.environ["https_proxy"] = proxy
        for name in "AWS_ENDPOINT_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT":
            os.environ[name] = f"https://{place}"
        assert_is_served(store, scheme)
        assert set(places) == {place}
        places.clear()
        os.environ["no_proxy"] += ",localhost"
        assert_is_served(store, scheme)
        assert places == []


@pytest.mark.parametrize("start", ["http://me:open#sesame", "htp://me:sesame"])
def test_a_proxy_that_is_misspelt_does_not_give_its_password_away(store, start):
    os.environ.update(https_proxy=f"{start}@127.0.0.1:{store.server_port}", no_proxy="")
    message = refusal(store)
    assert "sesame" not in message
    assert "percent-encode its password" in message


@pytest.mark.parametrize(
    "profile",
    ["endpoint_url = URL", "services = own\n[services own]\ns3 =\n  endpoint_url = URL"],
)
def test_a_profile_gives_the_endpoint_and_the_region(store, profile):
    url = os.environ.pop("AWS_ENDPOINT_URL")
    del os.environ["AWS_REGION"]
    use_profile(store, "region = eu-north-1\n" + profile.replace("URL", url))
    # If the profile were ignored, this would keep the request from going to Amazon.
    with proxy_to(store.server_port) as (os.environ["https_proxy"], places):
        assert_is_served(store)
    assert places == []
    assert all("/eu-north-1/s3/" in r.headers["authorization"] for r in store.asked)


@pytest.mark.parametrize("where", ["environment", "profile", "nowhere"])
def test_a_bucket_can_be_addressed_by_virtual_host(store, where):
    os.environ["AWS_ENDPOINT_URL"] = f"https://localhost:{store.server_port}"
    if where == "environment":
        os.environ["AWS_S3_ADDRESSING_STYLE"] = "virtual"
    elif where == "profile":
        use_profile(store, "s3 =\n  addressing_style = virtual")
    assert_is_served(store)
    host = "localhost" if where == "nowhere" else "bucket.localhost"
    assert {r.headers["host"] for r in store.asked} == {f"{host}:{store.server_port}"}


def test_an_unknown_addressing_style_is_refused(store):
    os.environ["AWS_S3_ADDRESSING_STYLE"] = "virtuel"
    assert "auto, path or virtual, not 'virtuel'" in refusal(store)


@both_clouds
def test_a_public_bucket_is_read_without_credentials(store, scheme):
    store.token = None
    os.environ[{"s3": "AWS_NO_SIGN_REQUEST", "gs": "GS_NO_SIGN_REQUEST"}[scheme]] = "YES"
    assert_is_served(store, scheme)
    assert not any("authorization" in r.headers for r in store.asked)
    assert store.requests["token"] == 0


def test_s3_is_asked_without_a_signature_if_there_are_no_credentials(store):
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    assert_is_served(store)
    assert not any("authorization" in r.headers for r in store.asked)


def test_gcs_without_credentials_says_what_to_set(store):
    store.screen = lambda request: buckets.Reply(404)
    assert "or GS_NO_SIGN_REQUEST=yes for a public bucket" in refusal(store, "gs")


@both_clouds
def test_the_requester_pays_only_when_told_to(store, scheme):
    def payers():
        store.asked.clear()
        assert_is_served(store, scheme)
        return {
            r.headers.get("x-amz-request-payer", r.query.get("userProject")) for r in store.asked
        }

    assert payers() == {None}
    os.environ.update(AWS_REQUEST_PAYER="requester", GS_USER_PROJECT="ours")
    assert payers() == {"requester" if scheme == "s3" else "ours"}


@pytest.mark.parametrize("failures", [0, 2])
def test_requests_follow_a_bucket_to_its_region_also_after_a_failed_look_up(store, failures):
    look_ups = [buckets.Reply(503)] * failures

    def redirect(request):
        if "/eu-west-3/s3/" in request.headers["authorization"]:
            return None
        if failures and (request.kind, request.key) != ("stat", ""):
            return buckets.Reply(301)
        named = buckets.Reply(301, headers={"x-amz-bucket-region": "eu-west-3"})
        return look_ups.pop() if look_ups else named

    store.screen = redirect
    assert_is_served(store)
    assert look_ups == []


@both_clouds
def test_a_web_page_is_not_taken_for_an_empty_listing(store, scheme):
    page = buckets.Reply(200, "<html><body>Please sign in</body></html>")
    store.screen = lambda request: page if request.kind == "list" else None
    assert "the bucket's answer is not a listing" in refusal(store, scheme)
