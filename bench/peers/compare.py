"""Times Ladle beside other data loaders, on the same shards, recipe and cores."""

import argparse
import dataclasses
import json
import math
import os
import platform
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.environments import ROOT, pinned_versions
from bench.peers import pictures, report, shards
from bench.peers.checks import checked_views
from bench.peers.contenders import CONTENDERS, Contender
from bench.peers.job import Job
from bench.peers.run import Run, RunError, convert, run_once
from bench.peers.workloads import WORKLOADS, Workload


@dataclass
class Comparison:
    """The outcome of one workload, by contender."""

    workload: Workload
    data: str
    contenders: Sequence[Contender]
    runs: dict[str, list[Run]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.workload.name}: {self.workload.summary}"

    @property
    def summaries(self) -> dict[str, report.Summary]:
        timed = (contender for contender in self.contenders if contender.name in self.runs)
        return {each.name: report.Summary.of(each, self.runs[each.name]) for each in timed}

    def markdown(self) -> str:
        setting = f"{self.data}; batches of {self.workload.batch_size}."
        notes = [f"\n{name} failed.\n" for name in self.failures]
        for name, runs in self.runs.items():
            if disturbed := sum(run.was_disturbed for run in runs):
                notes.append(f"\nOther programs used the cores in {disturbed} of {name}'s runs.\n")
        return f"## {self.title}\n\n{setting}\n\n{report.tables(self.summaries)}{''.join(notes)}"


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default all")
    add("--loaders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default all")
    add("--data", type=Path, metavar="DIR", help="a folder of ImageNet-style TFRecords")
    add("--small-data", type=Path, metavar="DIR", help="CIFAR-style TFRecords, for fixmatch")
    add("--generate", choices=shards.PHOTOS, default="jpeg", help="what to read without --data")
    add("--recode", choices=shards.RECODINGS, help="encodes the photos anew in this way")
    add(
        "--records",
        type=_positive,
        help="records in a pass, repeating images as needed (default 10,000; 50,000 for fixmatch; "
        "fewer of the large generated kinds)",
    )
    add("--batch-size", type=_positive, help="a multiple of 8 (default 64; 512 for fixmatch)")
    add("--runs", type=_positive, default=3, help="runs of each loader (default 3)")
    add("--seconds", type=_positive, default=5, help="length of a timed window (default 5)")
    add("--cores", type=_positive, help="how many cores to run on (default all)")
    add("--output", type=Path, default=ROOT / "build" / "bench", help="default build/bench")
    arguments = parser.parse_args()
    if arguments.batch_size and arguments.batch_size % 8:
        parser.error("--batch-size must be a multiple of 8, for the mix to be exact")
    return arguments


def _prepare(
    workload: Workload, arguments: argparse.Namespace, cores: int, folder: Path
) -> tuple[Job, str]:
    """Writes the shards into `folder`. Returns the job and a description of its data."""
    if workload.recipe == "two_views":
        given, kind = arguments.small_data, shards.SMALL_PICTURES
    else:
        given, kind = arguments.data, shards.PHOTOS[arguments.generate]
    # A pass is a whole number of rounds of one batch a core, and outlasts the untimed round.
    rounds = math.ceil((arguments.records or kind.default_records) / (workload.batch_size * cores))
    steps = max(rounds, 2) * cores
    records = steps * workload.batch_size
    encoded = shards.read_images(given, records) if given else shards.generate_images(kind)
    recoding = arguments.recode if kind is not shards.SMALL_PICTURES else None
    if recoding:
        encoded = shards.recode(encoded, recoding)
    written = shards.write_shards(folder, encoded, workload, steps)
    origin = f"from `{given.name}`" if given else f"generated at {kind.width}x{kind.height}"
    data = (
        f"{records:,} records of {len(encoded):,} {recoding or written.image_format} images "
        f"{origin}, {sum(map(len, encoded)) / len(encoded) / 1000:,.0f} KB on average"
    )
    return Job(workload, written, cores, arguments.seconds), data


def compare(
    contenders: Sequence[Contender], job: Job, data: str, runs: int, output: Path
) -> Comparison:
    comparison = Comparison(job.workload, data, contenders)
    samples = {}
    # Taking turns spreads any drift in the machine's speed over all contenders.
    for contender in list(contenders) * runs:
        name = contender.name
        if name in comparison.failures:
            continue
        try:
            if contender.converts and name not in comparison.runs:
                convert(contender, job)
            run, batch = run_once(contender, job)
            for view, pixels in checked_views(batch, job.workload, contender).items():
                samples[f"{name} {view}"] = pixels
        except RunError as error:
            comparison.failures[name] = str(error)
            outcome = f"failed: {error}"
        else:
            comparison.runs.setdefault(name, []).append(run)
            outcome = f"{report.Speed.of([run.later_passes]).images_per_second:,.0f} images/s"
        print(f"bench: {job.workload.name}, {name}: {outcome}", file=sys.stderr)
    if samples:
        pictures.contact_sheet(samples).save(output / f"samples-{job.workload.name}.png")
    return comparison


def _save(
    comparisons: Sequence[Comparison], peers: Sequence[Contender], cores: int, output: Path
) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{cores} cores of {model[1] if model else platform.machine()}"
    sections = [f"# Ladle and its peers on {machine}\n", report.METHOD]
    (output / "results.md").write_text("\n".join(sections + [c.markdown() for c in comparisons]))
    results = {
        "machine": machine,
        "versions": {p.environment: pinned_versions(p.environment) for p in peers if p.environment},
        "workloads": [{**vars(c), "medians": c.summaries} for c in comparisons],
    }
    (output / "results.json").write_text(json.dumps(results, indent=2, default=dataclasses.asdict))
    pictures.plot({c.title: c.summaries for c in comparisons}).save(output / "speed.png")


def main() -> int:
    arguments = _parse_arguments()
    # Every process of every contender inherits these cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    cores = len(os.sched_getaffinity(0))
    chosen = [contender for name, contender in CONTENDERS.items() if name in arguments.loaders]
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)

    comparisons = []
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        if arguments.batch_size:
            workload = dataclasses.replace(workload, batch_size=arguments.batch_size)
        with tempfile.TemporaryDirectory(prefix="shards-", dir=output) as folder:
            job, data = _prepare(workload, arguments, cores, Path(folder))
            contenders = [contender for contender in chosen if contender.can_do(job)]
            comparisons.append(compare(contenders, job, data, arguments.runs, output))
        print(comparisons[-1].markdown(), flush=True)
        _save(comparisons, chosen, cores, output)
    print(f"results.md, results.json, speed.png and sample images are in {output}")
    return 1 if any(comparison.failures for comparison in comparisons) else 0


if __name__ == "__main__":
    sys.exit(main())
