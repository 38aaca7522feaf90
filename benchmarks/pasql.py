"""Steps a second of PASQL's compiled loop, against its Gym-API loop on the same env."""

import time

import gymnasium as gym
from rows import header, row

from agents import PASQL
from agents.tabular import Window


def steps_per_second(agent: PASQL, steps: int) -> float:
    agent.learn(1000)  # compiles
    start = time.process_time()
    agent.learn(steps)
    return steps / (time.process_time() - start)


def main() -> None:
    header()
    for name, agent_state in [
        ("PASQL", None),
        ("PASQLChain", None),
        ("Hallway", None),
        ("Hallway", Window(2)),
    ]:
        env = gym.make(f"pomdp_gym:POMDP/{name}-v0")
        compiled = steps_per_second(PASQL(env, 2, agent_state=agent_state, seed=100), 10**7)
        # Any wrapper that is not ours sends the agent through the Gym API.
        plain = steps_per_second(PASQL(gym.Wrapper(env), 2, agent_state=agent_state, seed=100), 50_000)
        label = name if agent_state is None else f"{name}, window of {agent_state.size}"
        row(f"compiled loop, {label}", compiled, "steps/s", "Gym-API loop", plain)


if __name__ == "__main__":
    main()
