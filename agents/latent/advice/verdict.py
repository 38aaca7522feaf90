"""What `Fit.evaluate` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from agents.latent.advice.interval import Interval
from agents.latent.advice.study import Study

FEW_TRIALS, NOTABLE_SHARE = 10, 0.02


class Experiment(NamedTuple):
    """An action in a state, and how often the log took it there."""

    action: str
    state: int
    tried: int


@dataclass(frozen=True, eq=False)
class Verdict:
    """A 90% interval for the mean return of a policy over `horizon` steps in the real system."""

    name: str
    low: float
    estimate: float
    high: float
    horizon: int
    doubly_robust: Interval
    """The same from a check that does not lean on the model."""
    in_doubt: bool
    """The log is short, the fit has one or two states, and the operator reacted to what they saw.

    They may have kept the system out of a state that the fit lacks, so `low` is at most the check's.
    """
    uncovered_share: float
    """Of the policy's steps, those whose action the log hardly tried in such a place."""
    uncovered: tuple[Experiment, ...]
    """Where most of those steps are."""
    experiments: tuple[Experiment, ...]
    """What the log lacks most."""
    study: Study = field(repr=False)

    @property
    def interval(self) -> Interval:
        return Interval(self.low, self.estimate, self.high)

    @property
    def heading(self) -> str:
        what = "return (minus the cost)" if self.study.episodes.is_cost else "return"
        unit = "time step" if self.study.episodes.clock else "step"
        return f"discounted {what} over {self.horizon:,} {unit}{'s' * (self.horizon > 1)} in the real system"

    @property
    def assumptions(self) -> str:
        rewards = ", that each reward is known at once" * (self.study.reads_rewards and self.horizon > 1)
        return (
            f"This assumes that whoever acted knew no more than the log holds{rewards}, "
            "and that the system stays the same."
        )

    def number(self, value: float) -> str:
        """With the digits that the interval's width deserves."""
        width = max(self.high - self.low, 1e-3 * abs(self.estimate), 1e-9)
        return f"{value:z,.{max(0, 2 - math.floor(math.log10(width)))}f}"

    def line(self, name: str, interval: Interval, check: Interval | None) -> str:
        low, estimate, high = map(self.number, interval)
        checked = f" (doubly robust: {self.number(check.low)} to {self.number(check.high)})" if check else ""
        return f"  {name}: {estimate}, between {low} and {high}{checked}"

    def places(self, experiments: tuple[Experiment, ...]) -> list[str]:
        words = self.study.portraits.words
        return [
            f"  {action!r} in {words(state)}, where it was tried {n:,} times in all"
            for action, state, n in experiments
        ]

    def cautions(self) -> list[str]:
        lines = []
        if self.in_doubt:
            lines.append(
                "So few states may miss what the operator prevented, "
                "so each lower end is at most that of the doubly robust check."
            )
        if self.doubly_robust.high < self.low or self.doubly_robust.low > self.high:
            lines.append(
                f"The doubly robust check disagrees with the model about {self._subject}, so trust neither."
            )
        if self.uncovered_share > NOTABLE_SHARE:
            lines.append(
                f"At {self.uncovered_share:.0%} of its steps, {self._subject} does what the log hardly tried "
                "after such a history. Most often that is:"
            )
            lines += self.places(self.uncovered)
        return lines

    def __str__(self) -> str:
        own = self.line(self.name, self.interval, self.doubly_robust)
        return "\n".join([f"{self.heading}, with 90% intervals:", own, self.assumptions, *self.cautions()])

    @property
    def _subject(self) -> str:
        return self.name if self.name.isidentifier() else f"the {self.name}"
