"""Which description serves which steps of a run that switches."""

from collections.abc import Iterator

from ladle._schema import Message


def first_step(description: Message) -> int:
    return int(description.plan.segment.first_step)


class Timeline:
    """A run's descriptions in order. Each takes over from the one before at its first step."""

    def __init__(self, current: Message, *later: Message) -> None:
        # These are kept for a state of a step that has passed.
        self._earlier: list[Message] = []
        self.current = current
        self.later = list(later)

    def __iter__(self) -> Iterator[Message]:
        return iter([*self._earlier, self.current, *self.later])

    @property
    def num_steps(self) -> int | None:
        """The run's length, or None if it is endless. A switch after its end does not count."""
        last = self.current
        for following in self.later:
            if last.HasField("num_steps") and last.num_steps < first_step(following):
                break
            last = following
        return last.num_steps if last.HasField("num_steps") else None

    def from_step(self, step: int) -> list[Message]:
        """The one that serves the step and all after it. Empty if the first begins later."""
        descriptions = list(self)
        begun = sum(first_step(each) <= step for each in descriptions)
        return descriptions[begun - 1 :] if begun else []

    def advance_to(self, step: int) -> bool:
        """Returns whether another description has become the current one."""
        before = self.current
        while self.later and first_step(self.later[0]) <= step:
            self._earlier.append(self.current)
            self.current = self.later.pop(0)
        return self.current is not before

    def go_back_to(self, step: int) -> None:
        while self._earlier and step < first_step(self.current):
            self.later.insert(0, self.current)
            self.current = self._earlier.pop()
