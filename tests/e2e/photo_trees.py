"""The folder of photos that the manual's programs read."""

from support import jpeg


def write_tree(folder, *size, count=4):
    for i, name in enumerate(["daisy", "rose"] * (count // 2)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"{i}.jpg").write_bytes(jpeg(i, *size))
