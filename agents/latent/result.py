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
from agents.latent.advice.recommending import recommend
from agents.latent.corpus import Corpus, cut
from agents.latent.episodes import MAX_STEPS, Column, Episodes
from agents.latent.fitted import FittedModel, state_name
from agents.latent.parameters import Factors, Sharing
from agents.latent.scoring import Reader, n_new_categories, renamed
from agents.latent.sensors.emission import Smoothing
from agents.latent.settings import MAX_HORIZON
from agents.latent.training import Trainer
from pomdp_gym.model import POMDP

FORMAT = 2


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

    @property
    def episodes(self) -> Episodes:
        return self.trainer.corpus.episodes

    @cached_property
    def model(self) -> POMDP:
        """The fit as a table. With sensors, an observation is a group of readings that say about the same."""
        return self.fitted.pomdp(self.discount, self.episodes.action_names, self.episodes.observation_names)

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
        return pd.DataFrame(beliefs, index, [*map(state_name, range(beliefs.shape[1]))], float)

    def recommend(self, horizon: int | None = None, sees_rewards: bool = True) -> Advice:
        """A cautious policy, and a 90% interval for its discounted return in the real system.

        Args:
            horizon: The steps that the return covers. By default, the longest episode's that still count.
            sees_rewards: Whether each reward is known before the next action, so that it is evidence.
        """
        horizon = checked("horizon", horizon, int | None, least=1, most=MAX_HORIZON)
        sees_rewards = checked("sees_rewards", sees_rewards, bool)
        rng = np.random.default_rng([self.seed, *b"recommend"])
        return recommend(self.fitted, self.counts, self.trainer, self.discount, horizon, sees_rewards, rng)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit to exactly `path`. The file holds the log too, which `recommend` needs."""
        content = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "trainer"}
        smoothing = {"sharing": self.trainer.sharing, "smoothings": self.trainer.smoothings}
        write_arrays(
            path, {"fit": content, "episodes": vars(self.episodes), **smoothing}, FORMAT, compress=True
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Fit:
        content = read_arrays(path, FORMAT)
        if "fit" not in content:
            raise ValueError(f"{path} was not written by Fit.save")
        own, log = content["fit"], content["episodes"]
        log["columns"] = tuple(
            Column(name, None if names is None else tuple(names)) for name, names in log["columns"]
        )
        log |= {name: tuple(log[name]) for name in ("action_names", "observation_names")}
        episodes = Episodes(**log)
        fitted = FittedModel.restore(own["fitted"])
        sharing = Sharing(*content["sharing"])
        smoothings = tuple(Smoothing(*each) for each in content["smoothings"])
        trainer = Trainer(Corpus(episodes, own["seed"], fitted.channels), sharing, smoothings)
        own |= {"fitted": fitted, "counts": Factors(*own["counts"]), "warnings": tuple(own["warnings"])}
        return cls(**own, trainer=trainer)

    def _reader(self, episodes: Episodes) -> Reader:
        if not isinstance(episodes, Episodes):
            raise ValueError(
                f"the log is a {type(episodes).__name__}; give an Episodes, as from read_log(path)"
            )
        episodes = renamed(episodes, self.episodes)
        return Reader(self.fitted, episodes, cut(episodes, MAX_STEPS))
