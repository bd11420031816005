"""Replays tests/client/schedule_scenarios.txt, which explains its commands."""

from pathlib import Path

import pytest

from ladle import DataError, UnavailableError
from ladle._schedule import Lane, Schedule

SCENARIOS = Path(__file__).parents[2] / "client/schedule_scenarios.txt"
TICKS_PER_SECOND = 100
# The modulus of C++'s std::minstd_rand. The checksum uses it too.
PRIME = 2**31 - 1
ERRORS = {"down": UnavailableError(), "refusing": DataError()}


class Replica(Lane):
    """Makes the steps asked of it one after another, only a little ahead of what it has sent."""

    def __init__(self, name, trusted):
        super().__init__(trusted=trusted, label=name)
        self.name = name
        self.ticks, self.jitter, self.skips, self.fault = 1, 0, [], "none"
        # The time that this batch takes as a percentage of `ticks`, and the hundredths of a tick
        # that have been spent on it.
        self.percent, self.work = 100, 0
        self.kept = 0

    def skipped_rows(self, step):
        return sum(step % period == 0 for period in self.skips)


class Replay:
    """Each public method is a command, and takes its arguments as text."""

    def __init__(self):
        self._random = 1
        self._checksum = 0

    def schedule(self, window, start=0, end=None, stretch=0):
        self._window = int(window)
        self._schedule = Schedule(int(start), end and int(end), self._window, int(stretch))
        # The batches that a replica may have made and not sent.
        self._room = max(2, int(stretch) + 1)
        self._replicas = {}
        # The skipped rows of each batch that the client holds, by step.
        self._held = {}
        self._now = 0.0
        self._tick = self._busy_until = self._longest_stall = 0
        self._wasted = self._needless_skips = 0

    def join(self, names, trusted="1", **settings):
        self._replicas |= {name: Replica(name, trusted == "1") for name in names}
        self._schedule.lanes = list(self._replicas.values())
        self.set(names, **settings)

    def leave(self, names):
        self._replicas = {name: r for name, r in self._replicas.items() if name not in names}
        self._schedule.lanes = list(self._replicas.values())

    def set(self, names, ticks=None, jitter=None, skips=None, fault=None):
        for replica in map(self._replicas.get, names):
            replica.ticks = int(ticks or replica.ticks)
            replica.jitter = int(jitter or replica.jitter)
            replica.skips = [*map(int, skips.split(","))] if skips else replica.skips
            replica.fault = fault or replica.fault

    def at(self, seconds):
        self._now = float(seconds)

    def assign(self, failed_before=None):
        asks = dict(self._schedule.assign(self._now, failed_before and float(failed_before)))
        asked = [replica for replica in self._replicas.values() if replica in asks]
        for replica in asked:
            for number in (self._tick, ord(replica.name), *asks[replica]):
                self._checksum = (self._checksum * 1009 + number) % PRIME
        return " ".join(f"{r.name}:{','.join(map(str, asks[r]))}" for r in asked)

    def header(self, name):
        return self._schedule.admit(self._replicas[name], self._now).name.lower()

    def finish(self, name, skipped=0):
        replica, skipped = self._replicas[name], int(skipped)
        step = replica.queue[0]
        if not self._schedule.finish(replica, self._now, skipped):
            self._wasted += 1
            return "drop"
        assert step not in self._held or skipped < self._held[step]
        self._held[step] = skipped
        assert len(self._held) <= self._window + 1
        replica.kept += 1
        return "keep"

    def deliver(self, name, skipped=0):
        verdict = self.header(name)
        if verdict == "wait":
            return verdict
        outcome = self.finish(name, skipped)
        return outcome if verdict == "read" else verdict

    def fail(self, name, fault, times=1):
        replica = self._replicas[name]
        queue = list(replica.queue)
        for _ in range(int(times)):
            replica.queue.extend(() if replica.queue else queue)
            self._schedule.fail(replica, ERRORS[fault], self._now)

    def take(self):
        step = self._schedule.next_step
        if step not in self._held or self._schedule.in_doubt(step):
            return ""
        fewest = min(replica.skipped_rows(step) for replica in self._replicas.values())
        self._needless_skips += self._held.pop(step) > fewest
        self._schedule.take()
        return str(step)

    def trusted(self):
        return "".join(name for name, replica in self._replicas.items() if replica.trusted)

    def all_refuse(self):
        return "yes" if self._schedule.all_refuse() else "no"

    def reports(self):
        found = []
        for name, replica in self._replicas.items():
            steps = {"damaged": replica.damaged_step, "unchecked": replica.unchecked_step}
            found += [f"{name}:{kind}:{step}" for kind, step in steps.items() if step is not None]
        return " ".join(found)

    def run(self, seconds, trainer=0):
        first = self._schedule.next_step
        for _ in range(int(seconds) * TICKS_PER_SECOND):
            self._tick += 1
            self._now = self._tick / TICKS_PER_SECOND
            for replica in self._replicas.values():
                self._serve(replica)
            if self._tick >= self._busy_until:
                self.assign()
                self._longest_stall = max(self._longest_stall, self._tick - self._busy_until)
                if self.take():
                    self._busy_until = self._tick + int(trainer)
        return self._schedule.next_step - first

    def chaos(self, faults, rounds, trainer=0):
        choices = ["none", *faults.split(",")]
        steps = []
        for _ in range(int(rounds)):
            sound = self._draw(len(self._replicas))
            for number, replica in enumerate(self._replicas.values()):
                replica.fault = "none" if number == sound else choices[self._draw(len(choices))]
            steps.append(self.run(8, trainer))
        return min(steps)

    def kept(self, name):
        return self._replicas[name].kept

    def wasted(self):
        return self._wasted

    def needless_skips(self):
        return self._needless_skips

    def longest_stall(self):
        return self._longest_stall

    def decisions(self):
        return self._checksum

    def _draw(self, count):
        self._random = self._random * 48271 % PRIME
        return self._random % count

    def _serve(self, replica):
        if not replica.queue:
            return
        if replica.fault in ERRORS:
            replica.work = 0
            self.fail(replica.name, replica.fault)
        elif replica.fault == "frozen":
            # If the header has come, the client goes on to wait for the rest.
            if replica.held_since is not None:
                self.header(replica.name)
        else:
            cost = replica.ticks * replica.percent
            replica.work = min(replica.work + 100, min(len(replica.queue), self._room) * cost)
            skipped = replica.skipped_rows(replica.queue[0])
            if replica.work >= cost and self.deliver(replica.name, skipped) != "wait":
                replica.work -= cost
                replica.percent = 100 - replica.jitter + self._draw(2 * replica.jitter + 1)


def read_scenarios():
    """Each scenario's numbered lines, by its title."""
    scenarios = {}
    for number, line in enumerate(map(str.strip, SCENARIOS.read_text().splitlines()), 1):
        if line.startswith("scenario "):
            lines = scenarios[line.removeprefix("scenario ")] = []
        elif line and not line.startswith("#"):
            lines.append((number, line))
    return [pytest.param(lines, id=title) for title, lines in scenarios.items()]


def matches(result, expected):
    low, is_range, high = expected.partition("..")
    if is_range:
        return int(low or result) <= result <= int(high or result)
    return (str(result) or "none") == expected


@pytest.mark.parametrize("lines", read_scenarios())
def test_scenario(lines):
    replay = Replay()
    for number, line in lines:
        call, _, expected = line.partition(" -> ")
        command, *words = call.split()
        settings = dict(word.split("=") for word in words if "=" in word)
        result = getattr(replay, command)(*(word for word in words if "=" not in word), **settings)
        assert not expected or matches(result, expected), f"line {number}, {line}, gave {result}"
