"""The manual's commands and configs work, and its generated pages are current."""

import re
import shutil
import subprocess

import pytest

import ladle
from commands import run
from devtools import reference, tfrecord
from devtools.manual import PAGES, ROOT, blocks
from support import call, decode, jpeg, record


@pytest.fixture(scope="module")
def demo_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    for name in ("labeled", "pseudo"):
        tfrecord.write_shard(folder / f"{name}-0.tfrecord", [record(jpeg(i), i) for i in range(8)])
    return shutil.copy(ROOT / "examples/demo.yaml", folder)


def test_the_reference_pages_are_current():
    for page, text in reference.pages().items():
        assert page.read_text() == text, "run ./dev format"


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_no_placeholder_stands_in_a_command():
    found = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        inline = re.findall(r"`((?:ladle|pip|\./dev) [^`]*)`", page.read_text())
        for command in [*blocks("sh", str(page)), *inline]:
            # Comments and Dockerfiles have capitals of their own.
            command = re.sub(r"(?s)#[^\n]*|<<'END'.*?\nEND", "", command)
            found += re.findall(r"""[ =+"'][A-Z][A-Z_]{2,}\b(?![=:])""", command)
    assert not found


def test_grpcurl_lines(serve, demo_config, tmp_path):
    server = serve(demo_config)
    lines = [
        line for block in blocks("sh") for line in block.splitlines() if line.startswith("grpcurl")
    ]
    assert len(lines) >= 7
    with ladle.Loader(server.address, "train", 1, 2) as loader:
        next(loader)
        for line in lines:
            command = [
                "bash",
                "-o",
                "pipefail",
                "-c",
                line.replace("127.0.0.1:50051", server.address),
            ]
            subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    assert decode((tmp_path / "before.png").read_bytes()).size == (224, 224)


def test_pipeline_fragments(serve, demo_config):
    server = serve(demo_config)
    fragments = [block for block in blocks("yaml") if "datasets:" not in block]
    assert len(fragments) >= 4
    for fragment in fragments:
        assert not call(server, "ExplainRow", pipeline="train", overrides=fragment).error


@pytest.mark.parametrize("text", [block for block in blocks("yaml") if "datasets:" in block])
def test_whole_configs_are_valid_up_to_their_files(tmp_path, text):
    numbers = "<{0}><data>{1}</data></{0}>".format
    parts = "<Channel>3</Channel><Row>224</Row><Col>224</Col>" + numbers(
        "MeanImg", "1\n" * 224 * 224 * 3
    )
    parts += numbers("EigVal", "1 " * 3) + numbers("EigVec", "1 " * 9)
    for name in re.findall(r"\S+\.xml", text):
        (tmp_path / name).write_text(
            f'<?xml version="1.0"?>\n<opencv_storage>{parts}</opencv_storage>'
        )
    # Buckets become folders here, so that no cloud is asked.
    (tmp_path / "config.yaml").write_text(re.sub(r"\b(s3|gs)://", "", text))
    result = run("dump", tmp_path / "config.yaml", "train")
    assert re.search("matches no file|no such file|'train'; known: none", result.stderr)


def test_the_custom_op_example_builds_against_the_installed_library(
    demo_config, tmp_path, monkeypatch
):
    prefix, build = tmp_path / "installed", tmp_path / "build"
    for arguments in (
        ["--install", ROOT / "build", "--prefix", prefix],
        ["-S", ROOT / "examples/custom_op", "-B", build, "-G", "Ninja", f"-Dladle_ROOT={prefix}"],
        ["--build", build],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    (build / "ladle").symlink_to("my_ladle")
    monkeypatch.setenv("PATH", str(build), prepend=":")

    def first_image(server, *ops):
        with ladle.Loader(server.address, "eval", overrides={"transforms": ops}) as loader:
            return next(loader)["image"][0]

    with ladle.serve(demo_config) as server:
        plain = first_image(server)
        lined = first_image(server, {"custom": {"name": "scanlines", "parameters": {"spacing": 4}}})
        with pytest.raises(ladle.ConfigError, match=r"transforms\[0\].custom: scanlines takes"):
            first_image(server, {"custom": {"name": "scanlines"}})
    changed = (lined != plain).any((1, 2))
    assert changed.sum() == len(plain) // 4
    assert (lined[changed] == plain[changed] // 2).all()
