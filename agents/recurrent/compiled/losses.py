"""The losses of one A2C or PPO step on listed actions, with their gradients."""

import numpy as np

from pomdp_gym.compiling import njit

NAMES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"})
def actor_critic(
    log_policy: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
    table: np.ndarray,
    pull: np.ndarray,
    clip: float,
    vf_coef: float,
    entropy_bonus: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means of NAMES, and the total loss's gradient at the logits [N, A] and at the values [N, 1].

    `table` holds the old log-probabilities, the advantages, the returns, the old values and `on_policy`.
    `pull` [N, A] adds the loss −mean Σ pull log π. A negative `clip` stands for A2C.
    """
    (n, n_actions), means = log_policy.shape, np.zeros(len(NAMES))
    d_logits, d_values, chances = np.empty_like(log_policy), np.empty_like(values), np.exp(log_policy)
    for i in range(n):
        log_prob, advantage, error = log_policy[i, actions[i]], table[1, i], values[i, 0] - table[2, i]
        gain, slope = advantage * log_prob, advantage
        if clip >= 0 and table[4, i]:
            ratio = np.exp(log_prob - table[0, i])
            gain = min(ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage)
            is_clipped = abs(ratio - 1) > clip
            slope = 0 if is_clipped and (ratio - 1) * advantage > 0 else ratio * advantage
            means[3] += ratio - 1 - (log_prob - table[0, i])
            means[4] += is_clipped
        entropy, total = 0.0, slope
        for a in range(n_actions):
            entropy -= chances[i, a] * log_policy[i, a]
            total += pull[i, a]
        for a in range(n_actions):
            pushed = chances[i, a] * (total + entropy_bonus * (log_policy[i, a] + entropy))
            d_logits[i, a] = (pushed - pull[i, a] - slope * (a == actions[i])) / n
        d_values[i, 0] = 2 * vf_coef * error / n
        means[0] -= gain
        means[1] += error * error
        means[2] += entropy
    means[3:] *= n / max(1.0, table[4].sum())
    return means / n, d_logits, d_values
