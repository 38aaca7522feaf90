"""What each fast path of the deep agents buys: learning on Hallway with all of them, and without one.

Speed is steps for each CPU second, with default settings, on one thread. The trials take turns.
"""

import time
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import torch
from rows import header, row

from agents import PredictiveA2C, PredictivePPO, PredictiveQ
from agents.recurrent.actor import Actor

STEPS, REPEATS = 2400, 25
ROLLOUT = {"agents.recurrent.algorithm.can_compile": lambda *_: False}
# What to replace in order to switch each off
SWITCHES = {
    "the compiled rollout": ROLLOUT,
    "the compiled rollout and actor": ROLLOUT | {"agents.recurrent.algorithm.make_actor": Actor},
}
CELL = {"the compiled cell": {"agents.memory.rnn.GatedRNN._runs_compiled": lambda *_: False}}
BLOCKS = {"the chosen blocks": {"agents.predictive.models.is_plain": lambda *_: False}}
PPO_LOSSES = {"the gradient by hand": {"agents.predictive.algorithms.is_plain_ppo": lambda *_: False}}


def speed(agent, replaced):
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(patch(name, value))
        began = time.process_time()
        agent.learn(STEPS, log_interval=None, reset_num_timesteps=False)
        return STEPS / (time.process_time() - began)


def compare(algo, agent, switches):
    trials = {"none": {}} | switches
    rounds = [{name: speed(agent, each) for name, each in trials.items()} for _ in range(REPEATS)]
    rates = {name: median(each[name] for each in rounds) for name in trials}
    for name in switches:
        row(algo, rates["none"], "steps/s", f"without {name}", rates[name])


if __name__ == "__main__":
    torch.set_num_threads(1)
    header()
    hallway = "MlpLstmPolicy", "POMDP/Hallway-v0"
    compare("replay-a2c", PredictiveA2C(*hallway, seed=0, device="cpu"), SWITCHES | CELL | BLOCKS)
    compare(
        "recurrent-ppo",
        PredictivePPO(*hallway, targets=None, seed=0, device="cpu"),
        SWITCHES | CELL | PPO_LOSSES,
    )
    compare("replay-q", PredictiveQ(*hallway, seed=0, device="cpu"), CELL | BLOCKS)
