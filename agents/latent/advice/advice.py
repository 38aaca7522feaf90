"""What `Fit.recommend` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from agents.latent.advice.exporting import policy_tables, write_policy
from agents.latent.advice.policy import Policy
from agents.latent.advice.portraits import Portraits
from agents.latent.advice.trial import Candidate
from agents.latent.corpus import Corpus

ASSUMPTIONS = (
    "This assumes that whoever acted knew no more than the log holds, and that the system stays the same."
)


class Experiment(NamedTuple):
    """An action that is worth trying in a state, and how often the log took it there."""

    action: str
    state: int
    tried: int


@dataclass(frozen=True, eq=False)
class Advice:
    """A policy, with a 90% interval for its mean return over `horizon` steps in the real system."""

    low: float
    estimate: float
    high: float
    logged: float
    """The same return for whoever acted in the log."""
    logged_margin: float
    """Half the width of a 90% interval for `logged`."""
    horizon: int
    experiments: tuple[Experiment, ...]
    """What the log lacks most."""
    candidate: Candidate = field(repr=False)
    corpus: Corpus = field(repr=False)

    @property
    def is_gain(self) -> bool:
        """Whether the log shows that the policy is better than whoever acted in it."""
        return self.low > self.logged + self.logged_margin

    def policy(self) -> Policy:
        """The one that `export` writes."""
        return Policy(self._tables)

    def export(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the policy as one Python file that needs only numpy."""
        write_policy(_free(path, overwrite), self._tables)

    def plot(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Draw each state's readings, transitions and action, and the beliefs along one episode."""
        from agents.latent.advice.picture import draw

        draw(_free(path, overwrite), self.candidate, self.corpus.episodes, self._portraits)

    def __str__(self) -> str:
        digits = max(0, 2 - math.floor(math.log10(max(self.high - self.low, 1e-9))))
        low, estimate, high, logged, margin = (
            f"{x:,.{digits}f}" for x in (self.low, self.estimate, self.high, self.logged, self.logged_margin)
        )
        spread = f"± {margin}" if self.logged_margin < math.inf else "in one episode, which gives no interval"
        what = "return (minus the cost)" if self.corpus.episodes.is_cost else "return"
        lines = [
            f"discounted {what} over {self.horizon:,} steps in the real system, with 90% intervals:",
            f"  recommended policy: {estimate}, between {low} and {high}",
            f"  whoever acted in the log: {logged} {spread}",
            ASSUMPTIONS,
        ]
        if self.is_gain:
            return "\n".join([*lines, "The log shows that the policy is a gain."])
        lines.append("The log cannot show that the policy is a gain. Log more episodes, and try these most:")
        for action, state, tried in self.experiments:
            lines.append(
                f"  {action!r} in {self._portraits.words(state)}, where it was tried {tried:,} times"
            )
        return "\n".join(lines)

    @cached_property
    def _tables(self) -> str:
        fitted, plan, sees_rewards, *_ = self.candidate
        return policy_tables(fitted, plan, self.corpus.episodes, sees_rewards)

    @cached_property
    def _portraits(self) -> Portraits:
        return Portraits(self.candidate.fitted, self.corpus)


def _free(path: str | PathLike[str], overwrite: bool) -> Path:
    if (file := Path(path).expanduser()).exists() and not overwrite:
        raise FileExistsError(f"{file} exists; give another path, or overwrite=True")
    return file
