"""Loops that are one pass each, as a DataLoader's are."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ladle import _schema
from ladle._adapter import Adapter
from ladle._errors import ConfigError
from ladle._padding import records_in_pass, samples_in_evaluation
from ladle._timeline import first_step


class Passes(Adapter):
    """An adapter whose training loops each go once through the first source that is on.

    A plain stream fills the last batch of a pass from the next, so its passes drift across the
    loops. Here that source starts a new pass at the first step of each loop, and the last batch is
    cut short or left out. Other sources go on. The plan says where the pass began, so the place in
    it follows from the step, also after a switch or a resume.

    The next pass is started as soon as the last batch has been read. So a state that is saved
    between two loops is at the start of a pass.
    """

    drop_last = False
    _epoch = 0
    # The steps at which the latest epoch ended, and at which the latest loop began.
    _ended_at = _loop_began = 0
    _wanted_epoch: int | None = None
    _loops_begun = 0

    @property
    def epoch(self) -> int:
        """The number of training loops that have run to their end, or been skipped."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Never needed for a new order. It lets a resumed script skip the epochs that it has had.

        As with a DistributedSampler, it takes effect when the next loop begins.
        """
        self._wanted_epoch = operator.index(epoch)

    @property
    def _lead(self) -> int:
        return next(s for s, source in enumerate(self._loader._description.sources) if source.rows)

    @property
    def _has_one_source(self) -> bool:
        return len([each for each in self._loader._description.sources if each.rows]) == 1

    @property
    def _records(self) -> int:
        """Those of one loop, over all ranks."""
        if self._loader._is_evaluation:
            return samples_in_evaluation(self._loader.describe())
        return records_in_pass(_schema.as_dict(self._loader._description.sources[self._lead]))

    @property
    def _samples_read(self) -> int:
        """The samples of this pass that all ranks have had."""
        description, lead = self._loader._description, self._lead
        state = description.plan.segment.sources[lead]
        steps = self._loader.step - first_step(description)
        before = state.earlier_samples + state.position - state.selection_start
        return int(before + steps * description.sources[lead].rows)

    def _steps_for(self, records: int) -> int:
        rows: int = self._loader._description.sources[self._lead].rows
        if not self.drop_last:
            return max(0, -(-records // rows))
        # A DistributedSampler repeats a few records, so that every rank has as many.
        repeated = -records % self._opened_for[1] if self._has_one_source else 0
        return max(0, (records + repeated) // rows)

    @property
    def _steps_left(self) -> int:
        return self._steps_for(self._records - self._samples_read)

    def _start_pass(self) -> None:
        if self._samples_read:
            self._loader.switch(source=self._lead, new_pass=True)
        self._started = False

    def _end_epochs(self, count: int) -> None:
        self._epoch += count
        self._ended_at = self._loader.step
        self._start_pass()

    def _skip_to(self, epoch: int) -> None:
        loader = self._loader
        while self._epoch < epoch:
            end, later = loader.step + self._steps_left, loader._timeline.later
            if later and first_step(later[0]) < end:
                loader._skip_to(first_step(later[0]))
                continue
            # A switch that is still to come may change the length of an epoch, and fixed
            # augmentations move on by a turn with each pass that is started.
            takes_turns = loader._description.plan.pipeline.sources[self._lead].num_augmentations
            count = 1 if later or takes_turns else epoch - self._epoch
            loader._skip_to(end + (count - 1) * len(self))
            self._end_epochs(count)

    def __len__(self) -> int:
        """The batches of a whole loop."""
        return super().__len__() if self._loader._is_evaluation else self._steps_for(self._records)

    def __iter__(self) -> Iterator[Any]:
        batches = super().__iter__() if self._loader._is_evaluation else self._begin_epoch()
        self._loops_begun = own = self._loops_begun + 1

        def next_in_loop() -> Any:
            # Going on from where the later loop left off could make this one endless.
            if own != self._loops_begun:
                raise ConfigError(
                    "another loop over this loader has begun inside this one, and a loader has one "
                    "position; call load() again for the other, which shares the server"
                )
            return next(batches)

        return iter(next_in_loop, None)

    def _begin_epoch(self) -> Iterator[Any]:
        loader = self._loader
        wanted, self._wanted_epoch = self._wanted_epoch, None
        if wanted is not None and wanted > self._epoch:
            self._skip_to(wanted)
        elif self._started and wanted == self._epoch:
            # The loop that was left early was only a look at this epoch.
            loader._go_back_to(max(self._loop_began, self._ended_at))
        elif self._started:
            self._start_pass()
        iter(loader)  # Refuses a pipeline that has ended.
        self._loop_began = loader.step
        is_over = False

        def next_in_epoch() -> Any:
            nonlocal is_over
            if is_over:
                return None
            batch = next(self)
            is_over = not self._started
            return batch

        return iter(next_in_epoch, None)

    def __next__(self) -> Any:
        loader = self._loader
        if loader._is_evaluation:
            return super().__next__()
        left = self._records - self._samples_read
        if not (steps := self._steps_for(left)):
            # A switch, or a state of another kind of loader, has left too little of this pass.
            self._start_pass()
            left, steps = self._records, len(self)
        if not steps:
            raise ConfigError(
                f"the data has {left} records, too few for one batch with drop_last=True; lower "
                "batch_size"
            )
        loader._pause_step = loader.step + steps
        # Several sources keep their exact shares, so their last batch is filled up.
        self._cut = None
        if steps == 1 and self._has_one_source:
            rows, ranks = loader._description.sources[self._lead].rank_rows, self._opened_for[1]
            self._cut = rows, -(-left // ranks)
        batch = super().__next__()
        if steps == 1:
            self._end_epochs(1)
        return batch

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        state = super().state_dict(step)
        return {**state, "epoch": self._epoch - (state["step"] < self._ended_at)}

    def load_state_dict(
        self,
        state: Mapping[str, Any],
        *,
        allow_changes: bool = False,
        allow_renumbered_classes: bool = False,
    ) -> None:
        super().load_state_dict(
            state, allow_changes=allow_changes, allow_renumbered_classes=allow_renumbered_classes
        )
        self._epoch = state.get("epoch", state["step"] // max(1, len(self)))
        self._ended_at, self._loop_began = 0, state["step"]
