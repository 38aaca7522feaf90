"""What `Fit.recommend` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike

import numpy as np

from agents.core.storage import free_path, replacing
from agents.latent.advice.exporting import policy_tables, write_policy
from agents.latent.advice.interval import Interval
from agents.latent.advice.planning import SituatedPlan
from agents.latent.advice.policy import Policy
from agents.latent.advice.verdict import Verdict

OPERATOR = "whoever acted in the log"


@dataclass(frozen=True, eq=False)
class Advice(Verdict):
    """A policy, with 90% intervals for its mean return in the real system, and for its gain."""

    logged: float
    """The same return for whoever acted in the log."""
    logged_margin: float
    """Half the width of a 90% interval for `logged`."""
    against: Verdict | None
    """On the rule that the gain is over. Without one, the gain is over whoever acted in the log."""
    gain_low: float
    gain: float
    gain_high: float
    doubly_robust_gain: Interval
    plan: SituatedPlan = field(repr=False)

    @property
    def is_gain(self) -> bool:
        """Whether the gain's interval lies above 0, and the doubly robust one is not wholly below it."""
        return 0 < self.gain_low <= self.doubly_robust_gain.high

    @property
    def baseline(self) -> str:
        return self.against.name if self.against else OPERATOR

    @property
    def conclusion(self) -> str:
        if self.is_gain:
            return "The log shows that the policy is a gain."
        if self.gain_low > 0:
            return (
                "The model shows a gain, but the doubly robust check disagrees, so the log cannot show one."
            )
        return "The log cannot show that the policy is a gain."

    def policy(self) -> Policy:
        """The one that `export` writes."""
        return Policy(self._tables)

    def export(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the policy as one Python file that needs only numpy."""
        write_policy(free_path(path, overwrite), self._tables)

    def plot(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Draw each state's readings, transitions and action, and the beliefs along one episode."""
        from agents.latent.advice.picture import draw

        draw(free_path(path, overwrite), self.study, self.plan)

    def report(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write one HTML page with the states, the policy in words, the intervals and the assumptions."""
        from agents.latent.advice.page import page
        from agents.latent.advice.picture import picture
        from agents.latent.advice.wording import policy_in_words

        file, number = free_path(path, overwrite), self.number
        headline = (
            f"{self.conclusion} Its gain over {self.baseline} is {number(self.gain)}, "
            f"and lies between {number(self.gain_low)} and {number(self.gain_high)}."
        )
        notes = [*self._cautions(), *self._suggestions()]
        policy, image = policy_in_words(self.study, self.plan), picture(self.study, self.plan, "png")
        text = page(self, headline, self.is_gain, self._intervals(), notes, policy, image)
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as partial:
            partial.write_text(text, "utf-8")

    def __str__(self) -> str:
        lines = [f"{self.heading}, with 90% intervals:", *(self.line(*each) for each in self._intervals())]
        return "\n".join([*lines, self.assumptions, *self._cautions(), self.conclusion, *self._suggestions()])

    def _intervals(self) -> list[tuple[str, Interval, Interval | None]]:
        """Each with its name and its check."""
        verdicts = [self, self.against] if self.against else [self]
        gain = Interval(self.gain_low, self.gain, self.gain_high)
        return [
            *((each.name, each.interval, each.doubly_robust) for each in verdicts),
            (OPERATOR, Interval(*np.clip(self.study.logged.interval, *self.study.unknown.bounds)), None),
            (f"gain over {self.baseline}", gain, self.doubly_robust_gain),
        ]

    def _cautions(self) -> list[str]:
        return [*dict.fromkeys(self.cautions() + (self.against.cautions() if self.against else []))]

    def _suggestions(self) -> list[str]:
        return (
            [] if self.is_gain else ["Log more episodes, and try these most:", *self.places(self.experiments)]
        )

    @cached_property
    def _tables(self) -> str:
        return policy_tables(self.study, self.plan)
