"""From an algorithm's name on the command line to an agent."""

from stable_baselines3.common.vec_env import VecEnv

from agents.predictive.agent import PredictiveAlgorithm
from agents.predictive.algorithms import PredictiveA2C, PredictivePPO
from agents.predictive.q_learning import PredictiveQ
from agents.predictive.settings import Settings, settings_read_by


def build_agent(
    algo: str, env: VecEnv, settings: Settings, seed: int, device: str = "cpu"
) -> PredictiveAlgorithm:
    """For belief-* and window-*, `env` should already show beliefs or windows."""
    state, update = algo.split("-")
    read = settings_read_by(algo, bool(settings.auxiliaries))
    return {"a2c": PredictiveA2C, "ppo": PredictivePPO, "q": PredictiveQ}[update](
        "MlpPolicy" if state in ("belief", "window") else "MlpLstmPolicy",
        env,
        targets=state if state in ("replay", "reference") else None,
        seed=seed,
        device=device,
        **{name: value for name, value in vars(settings).items() if name in read},
    )
