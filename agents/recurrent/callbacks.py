"""What SB3's callbacks expect of a rollout."""

from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback, EvalCallback

from agents.core.spaces import mapped
from agents.recurrent.actor import Actor
from agents.recurrent.collector import CollectedStep


def needs_steps(callback: BaseCallback) -> bool:
    """False if no `on_step` has work to do. A callback can say so with `needs_steps = False`."""
    if type(callback) is CallbackList:
        return any(map(needs_steps, callback.callbacks))
    if type(callback) is ConvertCallback:
        return callback.callback is not None
    return getattr(callback, "needs_steps", True)


def check_evaluations(callback: Any) -> None:
    """Refuse, before learning, an evaluation that would let the agent take forbidden actions."""
    if type(callback) is EvalCallback and callback.eval_env.has_attr("action_masks"):
        raise ValueError(
            "EvalCallback passes no action masks, and its env has them; use MaskableEvalCallback "
            "from sb3_contrib.common.maskable.callbacks"
        )
    for part in callback if isinstance(callback, list) else getattr(callback, "callbacks", ()):
        check_evaluations(part)


def step_locals(actor: Actor, observations: Any, step: CollectedStep) -> dict[str, Any]:
    """The local variables of sb3-contrib's loop. The step was taken from `observations`."""
    policy, space, tensor = actor.policy, actor.policy.actions, actor.policy.tensor
    drawn = step.env_actions if space.taken(step.actions) is step.actions else step.actions
    return {
        "obs_tensor": mapped(tensor, observations),
        "episode_starts": tensor(step.before.first).to(torch.float32),
        "actions": drawn.reshape(step.env_actions.shape),
        "clipped_actions": step.env_actions,
        "values": tensor(actor.values(step.i_states)[:, None] * policy.reward_unit),
        "log_probs": space.log_prob(space.parameters(tensor(step.action_outputs)), tensor(step.actions)),
        "i_states": step.i_states,
        "new_obs": step.observations,
        "rewards": step.rewards,
        "dones": step.dones,
        "infos": step.infos,
    }
