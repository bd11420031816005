"""Decides which replica is asked for which step.

client/cpp/ladle/schedule.cc must decide alike, so the tests of both replay
tests/client/schedule_scenarios.txt.
"""

import bisect
import collections
import enum
import math
from collections.abc import Collection

from ladle._errors import LadleError
from ladle._failures import Failures, is_refusal

# A batch is overdue after this long, or after this many of its replica's usual times if longer.
_LEAST_PATIENCE_SECONDS = 0.5
_PATIENCE_PACES = 4
# The first batch of a stretch waits for the reads of all, and asking elsewhere would repeat them.
_LEAST_PATIENCE_SECONDS_IN_STRETCHES = 5.0
_STRETCHES_PER_REPLICA = 2
# Each further replica adds this many steps to those asked for: one to make while one is sent.
_STEPS_PER_REPLICA = 2
# A batch in doubt does not wait for a lane that has delivered nothing for this long.
_CHECK_SECONDS = 10.0


class Verdict(enum.Enum):
    """What to do with a batch whose header has come."""

    READ = enum.auto()
    SKIP = enum.auto()
    WAIT = enum.auto()


class Lane:
    """What a schedule knows of one replica. Times are in seconds."""

    def __init__(self, *, trusted: bool, label: str) -> None:
        #: What every rank calls the replica.
        self.label = label
        #: A lane that is not trusted is on probation.
        self.trusted = trusted
        #: The steps that were asked for and not yet received, in the order that they will come.
        self.queue: collections.deque[int] = collections.deque()
        #: A moving average of the time that a batch takes; None until the first has come.
        self.pace: float | None = None
        #: When the first step in the queue became the replica's to deliver, or the queue emptied.
        self.since = 0.0
        #: Set while that step is held: its header has come, and the rest is not yet being read.
        self.held_since: float | None = None
        #: How long that step, and the one before it, were held. The replica is not to blame.
        self.held_for = self.head_start = 0.0
        #: Whether that step's batch is being read, and whether it is overdue.
        self.reading = self.late = False
        #: Whether the current stream has delivered any batch.
        self.delivered = False
        self.failures = Failures()
        #: The step that was due when the last stream ended.
        self.failed_step: int | None = None
        #: The caller reports and clears these two: a step in which this replica skipped more rows
        #: than another, and one whose skipped rows no other replica could check.
        self.damaged_step: int | None = None
        self.unchecked_step: int | None = None


class Schedule:
    """Balances one rank's steps over its replicas. Not thread-safe.

    It does no I/O and reads no clock: the caller tells it what has happened, and sends the requests
    that it returns. A lane is in one of three states:

    - Trusted. It gets steps of its own, the more the faster it is. It loses that trust by being
      late, by being much slower than the best, or by failing with steps to deliver.
    - On probation. It gets only hedged requests, copies of steps that others are making, so it
      cannot hold the trainer up. Delivering makes it trusted.
    - Backing off. It has failed, and is asked for nothing until its retry time.

    A step is missing until a batch of it is kept, and has then arrived. If that batch has skipped
    rows, which may come from one replica's damaged copy, the step is first in doubt: until a second
    lane has made it too, or the trainer needs it and no other lane can.

    Where steps share their reads in stretches, whole stretches are asked for, so far ahead that a
    replica reads its next while it makes one. They go round the replicas in the order of their
    labels, so that all ranks choose alike without a word between them. Only the stretches of a lane
    that is not trusted, or far too slow, go to others.

    Invariants:

    - No batch more than `window` steps past the trainer's next is read, which bounds the memory.
      With several replicas, further steps are asked for, and their batches wait at the servers.
    - A lane delivers in the order of its queue, so a batch that waits must never block an earlier
      step behind it. `_enqueue` sees to that.
    - A kept batch is replaced only while it is in doubt, and only by one with fewer skipped rows.
    """

    def __init__(self, start: int, end: int | None, window: int, stretch: int = 0) -> None:
        self.lanes: list[Lane] = []
        self.next_step = start
        self._end = math.inf if end is None else end
        self._window = window
        self._stretch = stretch
        self._least_patience = (
            _LEAST_PATIENCE_SECONDS_IN_STRETCHES if stretch else _LEAST_PATIENCE_SECONDS
        )
        # Only steps before this one are asked for. It never moves back.
        self._horizon = start
        self._arrived: set[int] = set()
        # For each step in doubt, the lane that made its first batch, and the rows that it skipped.
        self._doubts: dict[int, tuple[Lane, int]] = {}
        # Until this time, lanes on probation keep the steps that they have.
        self._grace_until = -math.inf

    def assign(
        self, now: float, failed_before: float | None = None
    ) -> list[tuple[Lane, list[int]]]:
        """Returns the steps to ask lanes for now.

        With `failed_before`, lanes that failed before that time get one more try, and no others do.
        """
        best_pace = min((lane.pace for lane in self.lanes if lane.trusted and lane.pace), default=0)
        for lane in self.lanes:
            self._review_trust(lane, now, best_pace)
        trusted = [lane for lane in self.lanes if lane.trusted]
        # A request costs about as much as a small batch, so several steps share one.
        run = max(1, self._window // (4 * max(1, len(trusted))))
        limit = self._last_in_window + 1 + _STEPS_PER_REPLICA * max(0, len(trusted) - 1)
        if self._stretch:
            stretches = _STRETCHES_PER_REPLICA * max(1, len(trusted))
            limit = (self._last_in_window // self._stretch + stretches) * self._stretch
        if self._stretch or limit - self._horizon >= run or limit >= self._end:
            self._horizon = max(self._horizon, int(min(limit, self._end)))
        missing = [s for s in range(self.next_step, self._horizon) if s not in self._arrived]
        if not missing:
            return []
        if self._doubts:
            missing = [step for step in missing if step not in self._doubts]
        covering = self.lanes if now < self._grace_until else trusted
        covered = set().union(*(lane.queue for lane in covering))
        free = [step for step in missing if step not in covered]
        asks: dict[Lane, list[int]] = {}
        if free and trusted and self._stretch:
            asks = self._share_stretches(free, best_pace)
        elif free and trusted:
            asks = self._share(free, trusted, run, best_pace)
        in_window = [step for step in missing if step <= self._last_in_window]
        for lane in self.lanes:
            if lane.trusted or not in_window:
                continue
            # The window's last missing step leaves a lane on probation the most time. If no lane is
            # trusted, the trainer depends on it, so it gets the first.
            step = in_window[-1] if trusted else in_window[0]
            if lane.queue:
                if not trusted and step not in lane.queue:
                    asks[lane] = [step]
            elif self._is_due(lane, now, failed_before, None if trusted else step):
                asks[lane] = [step]
        self._check_doubts(now, asks)
        return [(lane, self._enqueue(lane, steps, now)) for lane, steps in asks.items()]

    def judge(self, lane: Lane) -> Verdict:
        """Gives the verdict on the first step in the lane's queue, and changes nothing."""
        step = lane.queue[0]
        if not self._is_missing(step) or (step in self._doubts and self._doubts[step][0] is lane):
            return Verdict.SKIP
        if step > self._last_in_window:
            return Verdict.SKIP if lane.queue.count(step) > 1 else Verdict.WAIT
        for other in self.lanes:
            same = other is not lane and other.reading and other.queue[0] == step
            if same and not other.late and (other.trusted or not lane.trusted):
                return Verdict.WAIT
        return Verdict.READ

    def admit(self, lane: Lane, now: float) -> Verdict:
        """Gives that verdict and notes it. After WAIT, call again once `judge` says otherwise."""
        verdict = self.judge(lane)
        if lane.held_since is not None:
            lane.since += now - lane.held_since
            lane.held_for += now - lane.held_since
        lane.held_since = now if verdict is Verdict.WAIT else None
        lane.reading = verdict is Verdict.READ
        return verdict

    def finish(self, lane: Lane, now: float, skipped_rows: int = 0) -> bool:
        """The lane has read or skipped a batch. Returns whether to keep it over any before."""
        step = lane.queue.popleft()
        keep = (
            lane.reading and self._is_missing(step) and self._keep_if_best(lane, step, skipped_rows)
        )
        took = max(now - lane.since, 1e-6)
        if lane.pace:
            # The replica may have made this batch at any time while the last one was held.
            took = min(max(lane.pace, took), took + lane.head_start)
            # One freeze must not make us as patient with the next.
            took = min(took, self._patience(lane.pace))
        lane.pace = 0.7 * lane.pace + 0.3 * took if lane.trusted and lane.pace else took
        if lane.late and not any(other.trusted for other in self.lanes):
            # What held up every replica is probably over, so the rest get a moment to show it.
            self._grace_until = now + self._least_patience
        lane.since = now
        lane.head_start, lane.held_for = lane.held_for if lane.queue else 0, 0
        # A lane that is back from a freeze must first get through the steps that others took over.
        lane.trusted = lane.trusted or not lane.queue or self._is_missing(lane.queue[0])
        lane.delivered = True
        lane.reading = lane.late = False
        lane.failures.error = None
        return keep

    def fail(self, lane: Lane, error: LadleError, now: float) -> None:
        """The lane's stream has ended."""
        # A server may close a paused trainer's stream, so only a fruitless one counts against it.
        if is_refusal(error) or not lane.delivered:
            lane.failures.note(error, now)
        lane.failed_step = lane.queue[0] if lane.queue else None
        lane.trusted = lane.trusted and not lane.queue and lane.failures.error is None
        lane.queue.clear()
        lane.held_since = None
        lane.held_for = lane.head_start = 0
        lane.reading = lane.late = lane.delivered = False

    def take(self) -> None:
        """The trainer has taken `next_step`."""
        self._arrived.remove(self.next_step)
        self.next_step += 1

    def in_doubt(self, step: int) -> bool:
        """Whether the batch that was kept for the step may yet be replaced."""
        return step in self._doubts

    def all_refuse(self) -> bool:
        """Whether every replica has refused the trainer's next step."""
        return bool(self.lanes) and all(
            is_refusal(lane.failures.error) and lane.failed_step == self.next_step
            for lane in self.lanes
        )

    @property
    def _last_in_window(self) -> int:
        return self.next_step + self._window

    def _is_missing(self, step: int) -> bool:
        return step >= self.next_step and step not in self._arrived

    def _patience(self, pace: float) -> float:
        return max(self._least_patience, _PATIENCE_PACES * pace)

    def _review_trust(self, lane: Lane, now: float, best_pace: float) -> None:
        pace, waited = lane.pace or best_pace, now - lane.since
        if not lane.queue:
            # A slow lane that is passed over would never show that it has got faster.
            if pace > 2 * best_pace and waited > min(max(_PATIENCE_PACES * pace, 1), 10):
                lane.trusted = False
        elif lane.held_since is None:
            # A lane that holds the trainer up is measured against the best.
            if self.next_step in lane.queue:
                backlog = len(lane.queue) * pace - waited
                # Within a stretch the pace swings too much for this, so `_share_stretches` judges.
                if not self._stretch and backlog > self._patience(len(lane.queue) * best_pace):
                    lane.trusted = False
                pace = min(pace, best_pace)
            lane.late = waited > self._patience(pace)
            lane.trusted = lane.trusted and not lane.late

    @staticmethod
    def _share(
        steps: list[int], trusted: Collection[Lane], run: int, best_pace: float
    ) -> dict[Lane, list[int]]:
        """Gives each step to the lane that would deliver it first."""
        asks: dict[Lane, list[int]] = collections.defaultdict(list)
        load = {lane: len(lane.queue) for lane in trusted}
        pace = {lane: lane.pace or best_pace or 1 for lane in trusted}
        for start in range(0, len(steps), run):
            lane = min(trusted, key=lambda lane: (load[lane] + run) * pace[lane])
            if not load[lane]:
                # With time to spare, idle lanes of about the same speed take turns.
                peers = [
                    peer for peer in trusted if not load[peer] and pace[peer] <= 2 * pace[lane]
                ]
                lane = min([lane, *peers], key=lambda peer: peer.since)
            asks[lane] += steps[start : start + run]
            load[lane] = len(lane.queue) + len(asks[lane])
        return dict(asks)

    def _share_stretches(self, steps: list[int], best_pace: float) -> dict[Lane, list[int]]:
        lanes = sorted(self.lanes, key=lambda lane: lane.label)
        longest = self._patience(self._stretch * best_pace)
        fit = [k for k in lanes if k.trusted and self._stretch * (k.pace or 0) <= longest]
        asks: dict[Lane, list[int]] = {}
        for step in steps:
            turn, place = divmod(step // self._stretch, len(lanes))
            lane = lanes[place] if lanes[place] in fit else fit[turn % len(fit)]
            asks.setdefault(lane, []).append(step)
        return asks

    @staticmethod
    def _is_due(lane: Lane, now: float, failed_before: float | None, needed: int | None) -> bool:
        """Whether the backoff is over. A refusal of one step says nothing of another."""
        failures = lane.failures
        if failures.error is None:
            return True
        if needed is not None and is_refusal(failures.error) and lane.failed_step != needed:
            return True
        return (
            now >= failures.retry_at if failed_before is None else failures.last_at < failed_before
        )

    def _can_check(self, lane: Lane, now: float) -> bool:
        patience = max(_CHECK_SECONDS, self._patience(lane.pace or 0))
        stuck = lane.queue and lane.held_since is None and now - lane.since > patience
        return lane.failures.error is None and not stuck

    def _check_doubts(self, now: float, asks: dict[Lane, list[int]]) -> None:
        """Asks a second lane for each step in doubt."""
        for step, (first, _) in sorted(self._doubts.items()):
            ranks = {
                k: (k.late, step not in k.queue, not k.trusted, len(k.queue) + len(asks.get(k, ())))
                for k in self.lanes
                if k is not first and self._can_check(k, now)
            }
            if ranks:
                second = min(ranks, key=ranks.__getitem__)
                if step not in second.queue:
                    bisect.insort(asks.setdefault(second, []), step)
            elif step == self.next_step:
                if len(self.lanes) > 1:
                    first.unchecked_step = step
                self._arrived.add(step)
                del self._doubts[step]

    def _keep_if_best(self, lane: Lane, step: int, skipped_rows: int) -> bool:
        """Notes a batch of a missing step. Returns whether it is that step's best so far."""
        doubt = self._doubts.pop(step, None)
        if doubt is None and skipped_rows:
            self._doubts[step] = lane, skipped_rows
            return True
        self._arrived.add(step)
        if doubt is None:
            return True
        first, first_skipped = doubt
        if skipped_rows != first_skipped:
            (lane if skipped_rows > first_skipped else first).damaged_step = step
        return skipped_rows < first_skipped

    def _enqueue(self, lane: Lane, steps: list[int], now: float) -> list[int]:
        # A batch that does not fit the window would block those behind it, so it is asked for again
        # after them, and skipped the first time.
        blocking = (step for step in lane.queue if step > max(steps[0], self._last_in_window))
        steps = sorted({*steps, *blocking})
        if not lane.queue:
            lane.since = now
        lane.queue.extend(steps)
        return steps
