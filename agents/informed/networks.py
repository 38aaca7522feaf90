"""All that an InformedQ agent acts by, and its stored form."""

from __future__ import annotations

from functools import reduce
from operator import getitem
from typing import Any

import torch
from torch import Tensor, nn

from agents.core.exporting.step import TracedStep, leaves
from agents.core.spaces import space_from_json, space_to_json
from agents.informed.columns import Columns
from agents.informed.filter import NO_ACTION, Filter
from agents.informed.settings import InformedSettings
from agents.informed.values import QNetwork
from pomdp_gym.actions import ActionList


class Networks(nn.Module):
    """The filter, and the Q-network that reads its beliefs. `limit` is the time limit that it knows."""

    def __init__(
        self,
        spaces: tuple[Any, Any],
        observed: Columns,
        hidden: Columns,
        discount: float,
        limit: int | None,
        settings: InformedSettings,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = spaces
        self.discount, self.limit, self.settings = discount, limit, settings
        self.filter = Filter(Columns.of_space(self.action_space), observed, hidden, settings.filter_size)
        self.q = QNetwork(ActionList(self.action_space), self.filter.size, settings.q_size, discount, limit)

    def content(self) -> dict[str, Any]:
        """As arrays and JSON values."""
        return {
            "spaces": [space_to_json(self.observation_space), space_to_json(self.action_space)],
            "observed": self.filter.observed.arrays,
            "hidden": self.filter.hidden.arrays,
            "discount": self.discount,
            "limit": self.limit,
            "settings": vars(self.settings),
            "weights": {name: weights.numpy().copy() for name, weights in self.state_dict().items()},
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Networks:
        observation_space, action_space = map(space_from_json, content["spaces"])
        with torch.random.fork_rng(devices=[]):
            networks = cls(
                (observation_space, action_space),
                Columns(**content["observed"]),
                Columns(**content["hidden"]),
                content["discount"],
                content["limit"],
                InformedSettings.of(**content["settings"]),
            )
        networks.load_state_dict({name: torch.tensor(each) for name, each in content["weights"].items()})
        return networks

    def traced_step(self) -> TracedStep:
        frozen = self.from_content(self.content()).requires_grad_(False)

        def step(memory: tuple, observation: Any, action: Tensor, reward: Tensor, first: Tensor) -> Any:
            state, time = memory
            parts = [reduce(getitem, path, observation) for path, _ in leaves(self.observation_space)]
            row = torch.cat([part.reshape(1, -1).float() for part in parts], dim=1)
            previous = torch.where(first, NO_ACTION, action.reshape(1, -1))
            beliefs, state = frozen.filter.step(previous, row, state)
            return frozen.q.preferences(beliefs, time), (state, time + 1)

        return TracedStep(step, (frozen.filter.memory.initial_state(1), torch.zeros(1, dtype=torch.int64)))
