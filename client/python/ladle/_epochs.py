"""Where a run's epochs end, even if a switch changes the batch size in the middle of one."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from ladle._schema import Message
from ladle._timeline import first_step

# No source has more rows in a batch.
_MOST_ROWS = 1 << 20


class _Progress(NamedTuple):
    """How far the epoch that a step belongs to has come before that step."""

    step: int
    steps_done: int
    #: From 0 to just below 1.
    share_done: Fraction


def _steps_per_pass(description: Message) -> Fraction:
    first = next(source for source in description.sources if source.rows)
    # It is a number of records over a number of rows.
    return Fraction(first.steps_per_pass).limit_denominator(_MOST_ROWS)


class Epochs:
    """Cuts a run's steps into epochs, which follow each other from one step of known progress.

    Each step does a share of an epoch, and an epoch ends with the step that completes it.
    """

    def __init__(self, steps_per_epoch: int | Literal["pass"]) -> None:
        self._is_pass = steps_per_epoch == "pass"
        # In steps, until the batch size is switched. The first description settles that of a pass.
        self._usual_length = Fraction(0 if isinstance(steps_per_epoch, str) else steps_per_epoch)
        # An epoch's length from each of these steps on. The first also stands for earlier steps.
        self._lengths: dict[int, Fraction] = {}
        self._known = _Progress(0, 0, Fraction(0))

    def follow(self, descriptions: Sequence[Message]) -> None:
        """Takes a loader's descriptions, in order, whenever they have changed."""
        self._usual_length = self._usual_length or _steps_per_pass(descriptions[0])
        first = first_step(descriptions[0])
        self._lengths = {step: each for step, each in self._lengths.items() if step < first}
        for description in descriptions:
            segment = description.plan.segment
            is_own = self._is_pass and "global_batch_size" in segment.switched
            length = _steps_per_pass(description) if is_own else self._usual_length
            self._lengths[segment.first_step] = length

    def begin_at(self, step: int) -> None:
        self._known = _Progress(step, 0, Fraction(0))

    def steps_left(self, step: int) -> int:
        """Of the epoch that the step belongs to, with that step."""
        at, _, share = self._progress(step)
        for until in (each for each in self._lengths if each > step):
            length = self._length_at(at)
            if (1 - share) * length <= until - at:
                break
            at, share = until, share + (until - at) / length
        return at - step + math.ceil((1 - share) * self._length_at(at))

    def whole_steps(self, step: int) -> int:
        """Of the epoch that the step belongs to."""
        return self._progress(step).steps_done + self.steps_left(step)

    def state(self, step: int) -> dict[str, Any]:
        _, steps, share = self._progress(step)
        if share == steps / self._length_at(step):
            return {"epoch_step": steps}
        return {"epoch_step": steps, "epoch_share": str(share)}

    def load(self, state: Mapping[str, Any]) -> None:
        step = state["step"]
        if self._is_pass and "epoch_share" in state:
            self._known = _Progress(step, state["epoch_step"], Fraction(state["epoch_share"]))
        elif "epoch_step" in state:
            self._known = self._within(step, state["epoch_step"], self._length_at(step))
        else:
            self.begin_at(0)

    def _length_at(self, step: int) -> Fraction:
        begun = (each for each in self._lengths if each <= step)
        return self._lengths[max(begun, default=min(self._lengths))]

    @staticmethod
    def _within(step: int, since_start: int, length: Fraction) -> _Progress:
        """For a step that comes so long after an epoch's start, with one length in between."""
        steps = since_start % math.ceil(length)
        return _Progress(step, steps, steps / length)

    def _progress(self, step: int) -> _Progress:
        at, steps, share = self._known
        if step < at:
            return self._within(step, steps + step - at, self._length_at(step))
        for until in [*(each for each in self._lengths if at < each < step), step]:
            length = self._length_at(at)
            left = math.ceil((1 - share) * length)
            if until - at < left:
                at, steps, share = until, steps + until - at, share + (until - at) / length
            else:
                at, steps, share = self._within(until, until - at - left, length)
        return _Progress(at, steps, share)
