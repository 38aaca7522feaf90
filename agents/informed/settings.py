"""InformedQ's settings. Each is a flag of train.py."""

from dataclasses import dataclass

from agents.core.settings import Checked, setting


@dataclass(frozen=True)
class InformedSettings(Checked):
    """Q-learning that reads a simulator's true states, and tries several actions from each."""

    filter_size: int = setting(64, least=1, most=1024)
    """The units of the LSTM that learns the state's posterior."""
    q_size: int = setting(128, least=1, most=1024)
    """The units in each of the two layers that give the values."""
    tried_actions: int = setting(8, least=2, most=256)
    """How many actions are tried from each state: the best half, and others at random."""
