"""sb3-contrib's RecurrentPPO on the poster's domains, given the previous action. Prints a CSV row a run."""

import time

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from agents import evaluate
from agents.vec_env import POMDPVecEnv
from pomdp_gym import make_model

ENVS, SEEDS = ("Hallway", "Hallway2", "Shopping"), (200, 201)
STEPS, EPISODES, HORIZON = 1_000_000, 4000, 50


def recurrent_ppo(env: VecEnv, seed: int, gamma: float = 0.99, ent_coef: float = 0.0) -> RecurrentPPO:
    """Its defaults suit far longer runs, so it gets our PPO's network size, step size and λ.

    On Hallway with seed 1, a step size of 0.015 and an entropy bonus of 0.1 each did worse.
    """
    return RecurrentPPO(
        "MlpLstmPolicy",
        env,
        learning_rate=lambda remaining: 0.005 * remaining,
        n_steps=50,
        batch_size=50 * env.num_envs,
        n_epochs=4,
        gamma=gamma,
        gae_lambda=0.8,
        ent_coef=ent_coef,
        policy_kwargs={"lstm_hidden_size": 64, "net_arch": [64]},
        device="cpu",
        seed=seed,
    )


def main() -> None:
    torch.set_num_threads(1)
    print("env,seed,return_mean,return_stderr,seconds")
    for name in ENVS:
        model = make_model(name)
        for seed in SEEDS:
            env = POMDPVecEnv(model, 16, HORIZON, observe="window", window_size=1, one_hot=True)
            scaled = VecNormalize(env, norm_obs=False, gamma=model.discount)
            began = time.perf_counter()
            agent = recurrent_ppo(scaled, seed, model.discount, ent_coef=0.02).learn(STEPS)
            result = evaluate(agent, env, EPISODES, seed)
            seconds = time.perf_counter() - began
            print(f"{name},{seed},{result.mean:.5f},{result.stderr:.5f},{seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()
