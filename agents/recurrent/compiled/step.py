"""The gradient of one A2C or PPO step, where the heads are ours."""

from collections.abc import Callable

import numpy as np

from agents.recurrent.compiled.head import Gradients, Head, is_default_head, log_softmax
from agents.recurrent.compiled.losses import NAMES, actor_critic
from agents.recurrent.compiled.unroll import unrolled
from agents.recurrent.layers import IMPOSSIBLE
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.rollout import Rollout, flatten

# Losses of the form −mean Σ_a pull_a log π_a, each by its name as (weight, pull [N, A]).
Pulls = dict[str, tuple[float, np.ndarray]]


def can_step(policy: PolicyNetwork) -> bool:
    return (
        policy.input_layout() is not None
        and (is_default_head(policy.action_net) and is_default_head(policy.value_net))
        and not policy.auxiliaries_of("rollout")
    )


def step_gradients(
    policy: PolicyNetwork,
    rollout: Rollout,
    table: np.ndarray,
    part: np.ndarray,
    trains_memory: bool,
    pulls_at: Callable[[np.ndarray, np.ndarray], Pulls],
    coefs: tuple[float, float, float],
) -> tuple[Gradients, dict[str, float]]:
    """`part` lists sequences if the memory is trained, and else steps. See `actor_critic` for the rest."""
    memory = unrolled(policy, rollout.sequences.select(part)) if trains_memory else None
    steps = rollout.steps_of(part) if memory else part
    i_states = memory.i_states if memory else flatten(rollout.i_states).take(part, axis=0)
    actor, critic = Head(policy.action_net), Head(policy.value_net)
    log_policy = log_softmax(np.where(flatten(rollout.masks)[steps], actor(i_states), IMPOSSIBLE))
    gain = float(policy.value_gain)
    pull, further = np.zeros_like(log_policy), {}
    for name, (weight, own) in pulls_at(steps, log_policy).items():
        pull += weight * own
        further[name] = -float((own * log_policy).sum()) / len(steps)
    taken = rollout.actions.ravel()[steps]
    means, d_logits, d_values = actor_critic(
        log_policy, gain * critic(i_states), taken, table.take(steps, axis=1), pull, *coefs
    )
    found: Gradients = {}
    d_i_states = np.zeros_like(i_states) if memory else None
    critic.backward(gain * d_values, found, d_i_states)
    if d_i_states is not None:
        d_i_states *= policy.architecture.critic_gradient
    actor.backward(d_logits, found, d_i_states)
    if memory and d_i_states is not None:
        memory.backward(d_i_states, found)
    names = NAMES if coefs[0] >= 0 else NAMES[:3]
    return found, dict(zip(names, means.tolist(), strict=False)) | further
