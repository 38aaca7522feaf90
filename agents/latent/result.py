"""A fit, and what can be done with it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike

import numpy as np
import pandas as pd

from agents.core.settings import checked
from agents.core.storage import read_arrays, write_arrays
from agents.latent.advice.advice import Advice
from agents.latent.advice.portraits import Portraits
from agents.latent.advice.recommending import evaluate_rule, recommend
from agents.latent.advice.rules import MakeRule
from agents.latent.advice.study import Study
from agents.latent.advice.verdict import Verdict
from agents.latent.conditional import ConditionalModel
from agents.latent.conditions import Conditions
from agents.latent.corpus import Corpus, cut
from agents.latent.episodes import MAX_STEPS, Episodes
from agents.latent.fitted import FittedModel, state_name
from agents.latent.parameters import Factors, Sharing
from agents.latent.predictions import Prediction
from agents.latent.scoring import Reader, n_new_categories, renamed
from agents.latent.sensors.emission import Smoothing
from agents.latent.settings import MAX_HORIZON
from agents.latent.training import Trainer
from agents.latent.upgrade import FIT_FORMAT, upgraded_fit
from pomdp_gym.model import POMDP


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit_pomdp` returns.

    The log-likelihoods are in nats for each step, of its observation and its class of reward. They come from
    episodes that had no part in choosing or training the model, until they were scored.
    """

    fitted: FittedModel = field(repr=False)
    counts: Factors = field(repr=False)
    trainer: Trainer = field(repr=False)
    discount: float
    seed: int
    log_likelihood: float
    memoryless_log_likelihood: float
    standard_error: float
    """Of `log_likelihood`."""
    warnings: tuple[str, ...]
    """A sentence for each action that the episodes hardly cover, and if memory does not help or ran out."""
    given_names: tuple[str, ...] = field(default=(), repr=False)
    predictions: tuple[Prediction, ...] = field(default=(), repr=False)
    """How well each column of those episodes was predicted, one step ahead."""

    @property
    def episodes(self) -> Episodes:
        return self.trainer.corpus.episodes

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.given_names or tuple(map(state_name, range(self.counts.n_states)))

    @property
    def context(self) -> tuple[str, ...]:
        """The columns of context that matter. The fit ignores the others."""
        return tuple(self.episodes.context_columns[i].name for i in self.trainer.corpus.conditions.columns)

    @property
    def never(self) -> dict[str, list[tuple[str, str]]]:
        never: dict[str, list[tuple[str, str]]] = {}
        if self.trainer.possible is not None:
            for action, before, after in np.argwhere(~self.trainer.possible):
                pair = self.state_names[before], self.state_names[after]
                never.setdefault(self.episodes.action_names[action], []).append(pair)
        return never

    @cached_property
    def conditional(self) -> ConditionalModel:
        return ConditionalModel.of(self.fitted, self.counts, self.trainer)

    @cached_property
    def portraits(self) -> Portraits:
        return Portraits(self.conditional, self.trainer.corpus, self.state_names)

    @cached_property
    def model(self) -> POMDP:
        """The fit as a table. With sensors, an observation is a group of readings that say about the same.

        It is the average over the log's contexts, and allows every action. A step is one decision, so with
        `time_step`, an action that takes longer than others may end the episode, in place of its discount.
        """
        episodes, discount, going_on = self.episodes, self.discount, None
        if episodes.clock:
            discounts = pd.Series(discount**episodes.durations).groupby(episodes.actions).mean()
            discount = discounts.max()
            going_on = (discounts / discount).reindex(range(len(episodes.action_names))).fillna(1).to_numpy()
        names = episodes.action_names, episodes.observation_names, self.state_names
        return self.fitted.pomdp(discount, *names, going_on)

    def score(self, episodes: Episodes) -> float:
        """The mean log-likelihood of a step of another log. Its names are matched with the fit's."""
        total = self._reader(episodes).log_likelihoods(self.trainer.corpus).sum()
        total += n_new_categories(episodes, self.episodes) * np.log(0.5 / (self.episodes.n_steps + 1))
        return float(total / episodes.n_steps)

    def beliefs(self, episodes: Episodes) -> pd.DataFrame:
        """The belief after each step, from all that its episode has shown so far, rewards included."""
        beliefs = self._reader(episodes).beliefs_after()
        labels = [np.repeat(np.arange(len(episodes.lengths)), episodes.lengths), episodes.times]
        index = pd.MultiIndex.from_arrays(labels, names=["episode", "step"])
        return pd.DataFrame(beliefs, index, [*self.state_names], float)

    def evaluate(self, rule: MakeRule, horizon: int | None = None, sees_rewards: bool = True) -> Verdict:
        """A 90% interval for the discounted return of your own rule in the real system.

        Args:
            rule: A class with `start(readings)` and `step(action, readings, reward)`, or what makes one.
            horizon: As for `recommend`.
            sees_rewards: Without it, `step` gets None as each reward.
        """
        return evaluate_rule(self.study(horizon, sees_rewards), rule)

    def recommend(
        self, horizon: int | None = None, sees_rewards: bool = True, against: MakeRule | None = None
    ) -> Advice:
        """A cautious policy, with 90% intervals for its discounted return in the real system and its gain.

        Args:
            horizon: The steps that the return covers. By default, the longest episode's that still count.
            sees_rewards: Whether each reward is known before the next action, so that it is evidence.
            against: The rule that the gain is over. By default it is whoever acted in the log.
        """
        return recommend(self.study(horizon, sees_rewards), against)[0]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit to exactly `path`. The file holds the log too, which `recommend` needs."""
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "trainer"}
        content = {
            name: getattr(self.trainer, name) for name in ("sharing", "smoothings", "weights", "possible")
        }
        content |= {"fit": own, "episodes": vars(self.episodes), "conditions": self.trainer.corpus.conditions}
        write_arrays(path, content, FIT_FORMAT, compress=True)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Fit:
        content = read_arrays(path, FIT_FORMAT)
        if "fit" not in content:
            raise ValueError(f"{path} was not written by Fit.save")
        content = upgraded_fit(content)
        own, fitted = content["fit"], FittedModel.restore(content["fit"]["fitted"])
        episodes, conditions = (
            Episodes.restore(content["episodes"]),
            Conditions.restore(content["conditions"]),
        )
        trainer = Trainer(
            Corpus(episodes, own["seed"], fitted.channels, conditions=conditions),
            Sharing(*content["sharing"]),
            tuple(map(Smoothing._make, content["smoothings"])),
            weights=content["weights"],
            possible=content["possible"],
        )
        own |= {name: tuple(own[name]) for name in ("warnings", "given_names")}
        own |= {
            "counts": Factors(*own["counts"]),
            "predictions": tuple(map(Prediction._make, own["predictions"])),
        }
        return cls(**own | {"fitted": fitted}, trainer=trainer)

    def study(self, horizon: int | None, sees_rewards: bool = True) -> Study:
        """What `evaluate` and `recommend` work on."""
        horizon = checked("horizon", horizon, int | None, least=1, most=MAX_HORIZON)
        sees_rewards = checked("sees_rewards", sees_rewards, bool)
        found = self.conditional, self.counts, self.trainer, self.state_names, self.warnings, self.predictions
        return Study(*found, self.seed, self.discount, horizon, sees_rewards)

    def _reader(self, episodes: Episodes) -> Reader:
        if not isinstance(episodes, Episodes):
            raise ValueError(
                f"the log is a {type(episodes).__name__}; give an Episodes, as from read_log(path)"
            )
        episodes = renamed(episodes, self.episodes, self.context)
        return Reader(self.conditional, episodes, cut(episodes, MAX_STEPS))
