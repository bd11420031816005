"""The image's files, gathered as the Dockerfile does, serve from a read-only chroot."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from charts import CONFIG, ROOT, run
from processes import Process, free_ports, is_serving

import ladle
from devtools import tfrecord
from devtools.certificates import Authority
from support import digest, take

DOCKERFILE = (ROOT / "Dockerfile").read_text()
KEYS = {"AWS_ACCESS_KEY_ID": "test-user", "AWS_SECRET_ACCESS_KEY": "test-password"}
# In a private mount namespace: ROOT VOLUME USER COMMAND...
ENTER = """
root=$1 volume=$2 user=$3; shift 3
mount --bind "$root" "$root"
mount -o remount,bind,ro "$root"
mount --bind "$volume" "$root/data"
mount -t tmpfs none "$root/cache"
mount -t proc none "$root/proc"
mount --rbind /dev "$root/dev"
mount --bind "$HOSTS" "$root/etc/hosts"
mount --bind "$AUTHORITY" "$root/etc/ssl/certs/ca-certificates.crt"
chroot=$(command -v chroot)
exec env -i $IMAGE_ENV "$chroot" --userspec="$user" "$root" "$@"
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    # The files of a built image, as `buildah mount` gives them.
    if "LADLE_IMAGE_ROOT" in os.environ:
        return Path(os.environ["LADLE_IMAGE_ROOT"])
    if not shutil.which("dpkg-query"):
        pytest.skip("the image takes its C library from Debian")
    folder = tmp_path_factory.mktemp("image")
    run(sys.executable, ROOT / "packaging/bundle.py", ROOT / "build", folder / "bundle")
    certificates = Path(sys.prefix, "ssl/cacert.pem")
    run(ROOT / "packaging/root_filesystem.sh", folder / "bundle", certificates, folder / "root")
    shutil.rmtree(folder / "bundle")
    return folder / "root"


def test_it_is_small_and_has_every_packages_licence(root):
    assert sum(file.lstat().st_size for file in root.rglob("*")) < 300e6
    licences = root / "opt/ladle/licenses"
    packages = [row.split("\t")[0] for row in (licences / "packages.tsv").read_text().splitlines()]
    assert {"libgrpc", "libarrow", "libopencv", "cli11"} <= set(packages)
    assert [name for name in packages[1:] if not (licences / name).is_dir()] == []


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_it_serves_from_a_folder_and_from_a_bucket_over_https(root, tmp_path, records):
    volume, certificates = tmp_path / "data", tmp_path / "certificates"
    for folder in (volume, certificates, *(root / name for name in ("data", "proc", "dev"))):
        folder.mkdir(exist_ok=True)
    tfrecord.write_shard(volume / "photos-0", records)
    config = yaml.safe_load(CONFIG)
    config["datasets"] = {"photos": {"input_path": "photos-*"}}
    (volume / "local.json").write_text(json.dumps(config))
    config["datasets"]["remote"] = {"input_path": "s3://bucket/photos-*"}
    (volume / "both.json").write_text(json.dumps(config))
    with (
        ladle.serve(volume / "local.json") as built,
        ladle.Loader(built.address, "train") as loader,
    ):
        expected = digest(take(loader, 4))

    authority = Authority(tmp_path)
    own = authority.issue("store")
    shutil.copy(own.cert, certificates / "public.crt")
    shutil.copy(own.key, certificates / "private.key")
    store_port, console_port, port = free_ports(3)
    endpoint = f"https://localhost:{store_port}"
    minio = ["minio", "server", f"--address=127.0.0.1:{store_port}", f"--certs-dir={certificates}"]
    minio += [f"--console-address=127.0.0.1:{console_port}", tmp_path / "store"]
    user, password = KEYS.values()
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    put = ["curl", "-fsS", "--cacert", authority.cert, "--aws-sigv4", "aws:amz:us-east-1:s3"]
    put += ["-u", f"{user}:{password}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", "PUT"]

    final_stage = DOCKERFILE.partition("FROM scratch")[2].replace("\\\n", "")
    variables = KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true"}
    image_env = [re.search("^ENV (.*)", final_stage, re.M)[1], *map("=".join, variables.items())]
    # What a container's runtime and the user would mount.
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/hosts").touch()
    command = ["unshare", "--mount", "sh", "-ec", ENTER, "sh"]
    command += [root, volume, re.search("^USER (.*)", final_stage, re.M)[1], "ladle", "serve"]
    command += ["/data/both.json", f"--listen=127.0.0.1:{port}", "--metrics-listen=off"]
    given = {
        "IMAGE_ENV": " ".join(image_env),
        "HOSTS": tmp_path / "hosts",
        "AUTHORITY": authority.cert,
    }

    with Process(minio, tmp_path / "minio.log", env=os.environ | settings) as store:
        store.wait_until(lambda: "API: https" in store.log.read_text())
        run(*put, "--retry", "8", f"{endpoint}/bucket")
        run(*put, "-T", volume / "photos-0", f"{endpoint}/bucket/photos-0")
        with Process(command, tmp_path / "ladle.log", env=os.environ | given) as server:
            server.wait_until(lambda: is_serving(port, "readiness"))
            process = Path(f"/proc/{server.process.pid}")
            assert "Uid:\t65532" in (process / "status").read_text()
            for dataset in ("photos", "remote"):
                overrides = {"sources": [{"dataset": dataset}]}
                with ladle.Loader(f"127.0.0.1:{port}", "train", overrides=overrides) as loader:
                    assert digest(take(loader, 4)) == expected
            assert list(process.glob("root/cache/ladle/*.index*"))
