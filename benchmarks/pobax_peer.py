"""PPO with a GRU on a T-maze of length 10, as a ratio to pobax's in the same run, on one core.

Both sides have 64 units, 8 envs × 50 steps, and 2 epochs of 2 minibatches. They take turns, after compiling.
pobax needs `pip install pobax gymnax==0.0.9 sympy`. The last row sets a wide observation beside a narrow one.
"""

import contextlib
import os
import sys
import time
import types
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import gymnasium as gym
import torch
from rows import header, row

from agents import PredictivePPO
from agents.memory import Memory

STEPS, REPEATS = 40_000, 5
MATCHED = {"hidden_size": 64, "n_envs": 8, "n_steps": 50, "n_epochs": 2, "batch_size": 200}
MATCHED |= {"critic_gradient": 1.0}  # its critic trains the memory too

Trial = Callable[[], object]  # learns for STEPS steps


class SteppedGRU(Memory):
    """As a user would write it, with no `unroll`."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)
        self.cell = torch.nn.GRUCell(input_size, hidden_size)

    def initial_state(self, n: int) -> torch.Tensor:
        return torch.zeros(n, self.hidden_size)

    def step(self, x: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        state = self.cell(x, state)
        return state, state


def ours(env: gym.Env | str, cell: str | type) -> Trial:
    agent = PredictivePPO("MlpLstmPolicy", env, targets=None, cell=cell, seed=0, device="cpu", **MATCHED)
    return lambda: agent.learn(STEPS, log_interval=None, reset_num_timesteps=False)


def pobax() -> Trial:
    root = Path(find_spec("pobax").submodule_search_locations[0]).parent
    sys.modules["definitions"] = types.SimpleNamespace(ROOT_DIR=root)  # its wheel lacks this module
    import jax
    from pobax.algos.ppo import make_train
    from pobax.config import PPOHyperparams

    flags = "--env tmaze_10 --hidden_size 64 --num_envs 8 --num_steps 50 --action_concat"
    flags += f" --update_epochs 2 --num_minibatches 2 --total_steps {STEPS}"
    settings = PPOHyperparams().parse_args(flags.split())
    train, key = jax.jit(make_train(settings, jax.random.PRNGKey(0))), jax.random.PRNGKey(1)
    names = "vf_coeff", "ld_weight", "alpha", "lambda1", "lambda0", "lr"
    # It ends with an evaluation, which the compiler leaves out if only the weights are asked for.
    weights = jax.jit(lambda: train(*(getattr(settings, n)[0] for n in names), key)["runner_state"][0].params)
    return lambda: jax.block_until_ready(weights())


def speeds(*trials: Trial) -> list[float]:
    def seconds(trial: Trial) -> float:
        began = time.perf_counter()
        trial()
        return time.perf_counter() - began

    _, *rounds = ([*map(seconds, trials)] for _ in range(1 + REPEATS))  # the first compiles
    return [STEPS / median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX would use every core
    torch.set_num_threads(1)
    maze = gym.make("POMDP/TMaze-v0", length=10)
    with contextlib.redirect_stdout(sys.stderr):  # pobax's imports print
        peer, built_in, lru, stepped = speeds(
            pobax(), *(ours(maze, cell) for cell in ("gru", "lru", SteppedGRU))
        )
    header()
    row("recurrent-ppo, the built-in GRU", built_in, "steps/s", "pobax", peer)
    row("recurrent-ppo, the built-in LRU", lru, "steps/s", "pobax", peer)
    row("recurrent-ppo, a user's step-by-step GRU", stepped, "steps/s", "pobax", peer)
    wide, narrow = speeds(
        *(ours(f"popgym:popgym-{x}Easy-v0", "gru") for x in ("Concentration", "RepeatFirst"))
    )
    row("recurrent-ppo on Concentration", wide, "steps/s", "RepeatFirst", narrow)
