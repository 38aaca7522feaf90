"""A training loop of one's own, recorded so that `pomdp-gym report runs` shows it beside other agents.

The agent is Q-learning on Tiger's last two steps. Run it with `python examples/own_loop.py`.
"""

from collections import defaultdict

import numpy as np

from agents.experiments import RunRecorder


class QLearner:
    def __init__(self, n_actions):
        self.q = defaultdict(lambda: np.zeros(n_actions))

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        """As in Stable-Baselines3: a batch of observations in, their actions and the next state out."""
        return np.array([self.q[tuple(window)].argmax() for window in observation]), None


def train(out, seed, steps=50_000, step_size=0.02, epsilon=0.3, gamma=0.5):
    settings = {"steps": steps, "step_size": step_size, "epsilon": epsilon, "gamma": gamma}
    view = {"observe": "window", "window_size": 2}
    with RunRecorder(out, env="Tiger", algo="q-learning", seed=seed, settings=settings, **view) as run:
        env = run.make_env()
        env_stream, agent_stream = np.random.SeedSequence(seed).generate_state(2).tolist()
        agent, rng = QLearner(env.action_space.n), np.random.default_rng(agent_stream)
        window, _ = env.reset(seed=env_stream)
        for step in range(1, steps + 1):
            values = agent.q[tuple(window)]
            action = rng.integers(len(values)) if rng.random() < epsilon else values.argmax()
            window, reward, terminated, truncated, _ = env.step(action)
            error = reward + gamma * (not terminated) * agent.q[tuple(window)].max() - values[action]
            values[action] += step_size * error
            if terminated or truncated:
                window, _ = env.reset()
                run.log({"train/td_error": error}, step)
            if step % (steps // 10) == 0 or step == steps:
                result = run.evaluate(agent, step, episodes=1000 if step == steps else 100)
    return result


if __name__ == "__main__":
    for seed in range(3):
        print(train("runs", seed))
