"""Decides which replica is asked for which step. client/cpp/ladle/schedule.cc does the same."""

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
# Steps that each further replica adds to those asked for: one to make while one is sent.
_STEPS_PER_REPLICA = 2
# A batch in doubt does not wait for a lane that has delivered nothing for this long.
_CHECK_SECONDS = 10.0


class Verdict(enum.Enum):
    """What to do with a batch whose header has come."""

    READ = enum.auto()
    SKIP = enum.auto()
    WAIT = enum.auto()


class Lane:
    """One replica's part in a schedule.

    Steps are left to a trusted lane alone. Any other is on trial: it gets copies of steps, so that
    it cannot hold the trainer up, and is trusted once it delivers one.
    """

    def __init__(self, *, trusted: bool) -> None:
        self.trusted = trusted
        #: Steps asked for and not yet received, in the order they will come.
        self.queue: collections.deque[int] = collections.deque()
        #: Seconds that a batch takes.
        self.pace: float | None = None
        #: When the first step in the queue became the replica's to deliver, or the queue emptied.
        self.since = 0.0
        #: Set while we, not the replica, hold that step up.
        self.held_since: float | None = None
        #: How long we have held up that step, and the one before it.
        self.held_for = self.head_start = 0.0
        self.reading = False
        self.late = False
        self.delivered = False
        self.failures = Failures()
        self.failed_step: int | None = None
        #: For the caller to report and clear: a step in which it skipped more rows than another
        #: lane, and one whose skipped rows no other lane could check.
        self.outdone_step: int | None = None
        self.unchecked_step: int | None = None


class Schedule:
    """Holds no lock, thread or clock.

    At most `window` batches after the trainer's next are received. More steps than that are asked
    for when there are several replicas; those wait at the servers until they fit.

    Skipped rows may come from one replica's damaged copy, so a batch that has some is in doubt
    until a second lane has made it, or the trainer needs it and no other lane can.
    """

    def __init__(self, start: int, end: int | None, window: int) -> None:
        self.lanes: list[Lane] = []
        self.next_step = start
        self._end = math.inf if end is None else end
        self._window = window
        self._released = start
        self._arrived: set[int] = set()
        # By step: the lane that made it, and the rows that it skipped.
        self._doubts: dict[int, tuple[Lane, int]] = {}
        self._spared_until = -math.inf

    def assign(
        self, now: float, failed_before: float | None = None
    ) -> list[tuple[Lane, list[int]]]:
        """The steps to ask for now.

        With `failed_before`, lanes that failed before that time get one more try, and no others do.
        """
        best_pace = min((lane.pace for lane in self.lanes if lane.trusted and lane.pace), default=0)
        for lane in self.lanes:
            self._review(lane, now, best_pace)
        trusted = [lane for lane in self.lanes if lane.trusted]
        # A request costs about as much as a small batch, so several steps share one.
        run = max(1, self._window // (4 * max(1, len(trusted))))
        limit = self._last_held + 1 + _STEPS_PER_REPLICA * max(0, len(trusted) - 1)
        if limit - self._released >= run or limit >= self._end or self._released <= self.next_step:
            self._released = max(self._released, int(min(limit, self._end)))
        missing = [s for s in range(self.next_step, self._released) if s not in self._arrived]
        if not missing:
            return []
        if self._doubts:
            missing = [step for step in missing if step not in self._doubts]
        covering = self.lanes if now < self._spared_until else trusted
        covered = set().union(*(lane.queue for lane in covering))
        free = [step for step in missing if step not in covered]
        asks = self._share(free, trusted, run, best_pace) if free and trusted else {}
        held = [step for step in missing if step <= self._last_held]
        for lane in self.lanes:
            if lane.trusted or not held:
                continue
            # The last step leaves a lane on trial the most time; with no other, the first is due.
            step = held[-1] if trusted else held[0]
            if lane.queue:
                if not trusted and step not in lane.queue:
                    asks[lane] = [step]
            elif self._is_due(lane, now, failed_before, None if trusted else step):
                asks[lane] = [step]
        self._check_doubts(now, asks)
        return [(lane, self._enqueue(lane, steps, now)) for lane, steps in asks.items()]

    def verdict(self, lane: Lane) -> Verdict:
        """On the first step in the lane's queue."""
        step = lane.queue[0]
        if not self._is_missing(step) or (step in self._doubts and self._doubts[step][0] is lane):
            return Verdict.SKIP
        if step > self._last_held:
            return Verdict.SKIP if lane.queue.count(step) > 1 else Verdict.WAIT
        for other in self.lanes:
            same = other is not lane and other.reading and other.queue[0] == step
            if same and not other.late and (other.trusted or not lane.trusted):
                return Verdict.WAIT
        return Verdict.READ

    def admit(self, lane: Lane, now: float) -> Verdict:
        """Gives the verdict and notes it. After WAIT, call again once that has changed."""
        verdict = self.verdict(lane)
        if lane.held_since is not None:
            lane.since += now - lane.held_since
            lane.held_for += now - lane.held_since
        lane.held_since = now if verdict is Verdict.WAIT else None
        lane.reading = verdict is Verdict.READ
        return verdict

    def finish(self, lane: Lane, now: float, skipped_rows: int = 0) -> bool:
        """The lane has read or skipped a batch. Returns whether to keep it, in place of another."""
        step = lane.queue.popleft()
        keep = lane.reading and self._is_missing(step) and self._weigh(lane, step, skipped_rows)
        took = max(now - lane.since, 1e-6)
        if lane.pace:
            # It may have made this batch during any part of the time that we held up the last.
            took = min(max(lane.pace, took), took + lane.head_start)
            # One freeze must not make us as patient with the next.
            took = min(took, self._patience(lane.pace))
        lane.pace = 0.7 * lane.pace + 0.3 * took if lane.trusted and lane.pace else took
        if lane.late and not any(other.trusted for other in self.lanes):
            # What held up every replica is probably over, so the rest get a moment to show it.
            self._spared_until = now + _LEAST_PATIENCE_SECONDS
        lane.since = now
        lane.head_start, lane.held_for = lane.held_for if lane.queue else 0, 0
        # One that is back from a freeze must first get through the steps that others took over.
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
    def _last_held(self) -> int:
        return self.next_step + self._window

    def _is_missing(self, step: int) -> bool:
        return step >= self.next_step and step not in self._arrived

    @staticmethod
    def _patience(pace: float) -> float:
        return max(_LEAST_PATIENCE_SECONDS, _PATIENCE_PACES * pace)

    def _review(self, lane: Lane, now: float, best_pace: float) -> None:
        pace, waited = lane.pace or best_pace, now - lane.since
        if not lane.queue:
            # A slow lane that is passed over would never show that it has got faster.
            if pace > 2 * best_pace and waited > min(max(_PATIENCE_PACES * pace, 1), 10):
                lane.trusted = False
        elif lane.held_since is None:
            # A lane that holds the trainer up is measured against the best.
            if self.next_step in lane.queue:
                backlog = len(lane.queue) * pace - waited
                if backlog > self._patience(len(lane.queue) * best_pace):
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
                lane = min(peers, key=lambda peer: peer.since)
            asks[lane] += steps[start : start + run]
            load[lane] = len(lane.queue) + len(asks[lane])
        return dict(asks)

    @staticmethod
    def _is_due(lane: Lane, now: float, failed_before: float | None, needed: int | None) -> bool:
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

    def _weigh(self, lane: Lane, step: int, skipped_rows: int) -> bool:
        """Whether the lane's batch is the best so far of a step that is missing."""
        doubt = self._doubts.pop(step, None)
        if doubt is None and skipped_rows:
            self._doubts[step] = lane, skipped_rows
            return True
        self._arrived.add(step)
        if doubt is None:
            return True
        first, first_skipped = doubt
        if skipped_rows != first_skipped:
            (lane if skipped_rows > first_skipped else first).outdone_step = step
        return skipped_rows < first_skipped

    def _enqueue(self, lane: Lane, steps: list[int], now: float) -> list[int]:
        # A batch that does not fit the window would block those behind it, so it is asked for again
        # after them, and skipped the first time.
        blocking = (step for step in lane.queue if step > max(steps[0], self._last_held))
        steps = sorted({*steps, *blocking})
        if not lane.queue:
            lane.since = now
        lane.queue.extend(steps)
        return steps
