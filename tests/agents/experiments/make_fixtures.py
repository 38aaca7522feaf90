"""Write the files that every later version must open.

    python -m tests.agents.experiments.make_fixtures release-0.2

A folder never changes once it is written: each release gets a new one.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from agents import PASQL, LatentAgent, PredictivePPO, PredictiveQ
from agents.experiments import RunRecorder, load_run
from agents.experiments.cli import main as command
from agents.experiments.runs.training import Stopped, Training
from pomdp_gym import make_model, save_pomdp
from tests.agents.experiments.helpers import DEEP, MEASURED, TIGER, TINY, run_folders, train

FIXTURES = Path(__file__).with_name("fixtures")
MODEL = Path(__file__).with_name("coin.pomdp")

MAZE = f"--env TMaze --env-kwargs length=2 max_episode_steps=7 {MEASURED}"
OUTSIDE = f"{TIGER} --steps 60 --n-envs 2 --algo-kwargs policy_kwargs.net_arch=[4]"
BENCH = "--cell gru --tasks Delay --updates 2 --n-seeds 1 --hidden-size 4 --learning-rates 0.01"
# These are kept both finished, and stopped halfway.
RUNS = [
    f"{TINY} --algo belief-a2c window-ppo recurrent-ppo replay-a2c reference-ppo",
    f"{TINY} --algo recurrent-a2c replay-ppo replay-q recurrent-q",
    f"{TINY} --algo replay-ppo --auxiliaries state-prediction --previous-reward",
    f"{TINY} --algo recurrent-ppo --critic-memory own",
    f"{TINY} --algo replay-a2c --preset paper",
    f"{TINY} --algo replay-a2c --cell lru",
    f"{TINY} --algo recurrent-ppo --cell gru --auxiliaries lambda-discrepancy",
    f"{MAZE} {DEEP} --steps 60 --algo replay-a2c",
    f"--env Battleship --env-kwargs size=4 ships=[2] {MEASURED} {DEEP} --steps 60 --algo replay-q",
    f"{MAZE} --steps 2000 --algo pasql --period 2 --window 2",
    f"{TIGER} --steps 2200 --algo latent",
    f"{OUTSIDE} n_steps=5 --algo stable_baselines3:A2C --normalize-rewards",
]
FINISHED_ONLY = [
    f"{OUTSIDE} learning_starts=10 buffer_size=100 --algo stable_baselines3:DQN --observe window",
    f"{MAZE} --steps 1000 --algo latent --n-seeds 2",
    f"--env FrozenLake-v1 {MEASURED} --steps 2000 --algo pasql",
]


class Listener:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.zeros(len(observation), int), None


def write_runs():
    for flags in RUNS + FINISHED_ONLY:
        assert train(flags, "finished") == 0
    checkpoint = Training.checkpoint

    def stop_halfway(training):
        if 2 * training.steps >= training.protocol.steps:
            checkpoint(training)
            raise Stopped

    with patch.object(Training, "checkpoint", stop_halfway):
        for flags in RUNS:
            train(f"{flags} --checkpoint-seconds 0", "unfinished")
    with RunRecorder("recorded", "Tiger", "listener", settings={"steps": 10}, episodes=2) as run:
        run.evaluate(Listener(), 10)


def write_saved():
    Path("saved").mkdir()
    env = gym.make("POMDP/Tiger-v0", max_episode_steps=7)
    agents = {
        "pasql.npz": PASQL(env, period=2, seed=0).learn(1000),
        "latent.npz": LatentAgent(env, seed=0).learn(1100),
        "deep.zip": PredictivePPO("MlpLstmPolicy", env, hidden_size=4, n_steps=5, seed=0).learn(80),
        "q.zip": PredictiveQ("MlpLstmPolicy", env, hidden_size=4, n_steps=5, seed=0).learn(80),
    }
    for name, agent in agents.items():
        agent.save(f"saved/{name}")
    agents["deep.zip"].policy.save("saved/policy.pth")
    save_pomdp(make_model("TMaze", length=2), "saved/model.npz")
    return {f"saved/{name}": greedy(agent, env.observation_space) for name, agent in agents.items()}


def write_others():
    save_pomdp(make_model("Tiger"), "saved/model.pomdp")
    assert command(["inspect", str(run_folders("finished/TMaze/replay-a2c")[0]), "--out", "inspection"]) == 0
    assert command(["bench", *BENCH.split(), "--out", "bench"]) == 0
    assert command(["solve", "Tiger", "--iterations", "10", "--out", "plan"]) == 0
    with patch.object(Training, "evaluate", side_effect=Stopped):
        train(f"{MAZE.replace('--evaluations 1', '--evaluations 0')} {DEEP} --steps 60", "unevaluated")


def greedy(agent, space):
    """The agent's greedy actions on four random streams of observations."""
    space.seed(0)
    observations = np.array([[space.sample() for _ in range(4)] for _ in range(8)])
    if observations.dtype.kind == "f":
        observations = observations.astype(float).round(2)
    actions, state = [], None
    for batch in observations:
        chosen, state = agent.predict(batch, state, deterministic=True)
        if hasattr(agent, "with_reward"):
            state = agent.with_reward(state, np.ones(len(batch)))
        actions.append(chosen.tolist())
    return {"observations": observations.tolist(), "actions": actions}


def main():
    write_runs()
    actions = write_saved()
    write_others()
    for folder in run_folders("finished"):
        agent, env = load_run(folder, single_env=True)
        actions[folder.as_posix()] = greedy(agent, env.observation_space)
    lines = [f"{json.dumps(path)}: {json.dumps(then)}" for path, then in actions.items()]
    Path("greedy.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert command(["report", "finished", "--out", "report", "--baseline", "latent"]) == 0
    assert command(["evaluate", "finished/TMaze", "--vary", "length=2,3", "--out", "evaluations"]) == 0
    for pattern in ("events.*", "*.png", "*.pdf", "*.gif", ".lock"):
        for path in Path().rglob(pattern):
            path.unlink()
    shutil.rmtree("bench/.trials")  # a cache


if __name__ == "__main__":
    (out := FIXTURES / sys.argv[1]).mkdir()
    with chdir(out):  # so that no file holds an absolute path
        main()
