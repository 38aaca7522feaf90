"""Export one greedy step of a deep agent, so that a program with only torch can play it.

Run it with `python examples/export_step.py`.
"""

import gymnasium as gym
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from agents import PredictiveA2C


class Step(torch.nn.Module):
    """From observations, the flags of episodes' starts and the states, to actions and the next states."""

    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observations, starts, states):
        both, space = RNNStates(states, states), self.policy.action_space
        actions, _, _, after = self.policy(observations, both, starts, deterministic=True)
        if isinstance(space, gym.spaces.Box):  # as in SB3, `forward` does not clip
            actions = actions.clamp(actions.new_tensor(space.low), actions.new_tensor(space.high))
        return actions, after.pi


def export(agent, observations, path):
    """`observations` is an example batch, as a tensor. The program takes batches of that size."""
    n = len(observations)
    states = tuple(each.detach().clone() for each in agent.policy.initial_states(n))
    step = Step(agent.policy).eval()
    torch.export.save(torch.export.export(step, (observations, torch.ones(n), states)), path)


if __name__ == "__main__":
    env = gym.make("POMDP/Shopping-v0")
    observation, _ = env.reset(seed=0)
    agent = PredictiveA2C("MlpLstmPolicy", env, seed=0).learn(250_000)
    export(agent, torch.tensor([observation]), "step.pt2")

    program = torch.export.load("step.pt2")
    step, (_, _, states) = program.module(), program.example_inputs[0]
    for time in range(10):
        action, states = step(torch.tensor([observation]), torch.tensor([float(time == 0)]), states)
        observation, reward, *_ = env.step(action.item())
        print(f"action {action.item()}, reward {reward}")
