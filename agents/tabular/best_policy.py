"""The best deterministic periodic policy, by branch and bound.

A node fixes the actions of some (phase, agent state) cells. Its bound is the value of a policy that obeys
those and sees the true state elsewhere. The search branches on the cell where seeing the state helps most.
"""

import time
from typing import NamedTuple

import numpy as np

from agents.tabular.agent_state import AgentState
from agents.tabular.checks import check_table_size
from agents.tabular.joint import Joint, OutOfReachError, check_discount, make_joint, model_state_update
from agents.tabular.policies import joint_value
from pomdp_gym._checks import whole_number
from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP

FREE = -1
TOLERANCE = 1e-9  # relative to the largest return that the rewards allow
SWEEP_WORK = 20_000_000  # multiplications between two looks at the clock


class BestPolicy(NamedTuple):
    value: float
    actions: np.ndarray  # [L, Z]


def best_periodic_policy(
    model: POMDP, period: int = 1, agent_state: AgentState = None, seconds: float = 5.0
) -> BestPolicy:
    """The deterministic policy of this period with the highest discounted return.

    Raises ValueError, with the bounds found so far, if the proof takes more than `seconds` of CPU time.
    """
    whole_number("period", period)
    check_discount(model)
    if not seconds > 0:
        raise ValueError(f"seconds is {seconds}; it should be above 0")
    memory = model_state_update(model, agent_state)
    check_table_size(period, memory.size, model.n_actions)
    joint = make_joint(model, memory, period)
    used, cell = np.unique(joint.agent_state, return_inverse=True)
    actions = np.zeros((period, memory.size), dtype=np.int64)
    actions[:, used] = _Search(joint._replace(agent_state=cell), period, model.discount, seconds).run()
    return BestPolicy(joint_value(joint, np.eye(model.n_actions)[actions], model.discount, None), actions)


class _Search:
    def __init__(self, joint: Joint, period: int, discount: float, seconds: float) -> None:
        self.joint, self.seconds = joint, seconds
        moves = discount * joint.transition
        self.mdp = (moves.indptr.astype(np.int64), moves.indices.astype(np.int64), moves.data, joint.reward)
        self.sweeps = max(1, SWEEP_WORK // (period * (moves.nnz + joint.reward.size)))
        self.tolerance = TOLERANCE * np.abs(joint.reward).max() / (1 - discount)
        self.settled = self.tolerance * (1 - discount) / 10  # a change that leaves a tenth of the tolerance
        self.best, self.best_value = np.full((period, joint.agent_state.max() + 1), FREE), -np.inf
        ceiling = np.full((period, len(joint.start)), max(joint.reward.max(), 0) / (1 - discount))
        self.stack = [(self.best, ceiling)]
        self.deadline = np.inf

    def run(self) -> np.ndarray:
        self._compile()
        self.deadline = time.process_time() + self.seconds
        while self.stack:
            fixed, above = self.stack[-1]
            children = self._branch(fixed, above)
            self.stack[-1:] = children
        return self.best

    def _compile(self) -> None:
        """Run each compiled function for no sweeps, so that compiling is not on the clock."""
        (fixed, ceiling), joint = self.stack[0], self.joint
        _lower(*self.mdp, joint.agent_state, joint.start, fixed, ceiling, 0.0, 0.0, 0)
        _losses(*self.mdp, joint.agent_state, joint.start, fixed, ceiling, 0)

    def _branch(self, fixed: np.ndarray, above: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The node's children, the most promising last."""
        values = self._values(fixed, above)
        if values is None:
            return []
        joint, free = self.joint, fixed == FREE
        loss, visits = _losses(*self.mdp, joint.agent_state, joint.start, fixed, values, self.sweeps)
        guess = np.where(free, loss.argmin(axis=-1), fixed)
        if (achieved := self._values(guess, values)) is not None:
            self.best, self.best_value = guess, float(joint.start @ achieved[0])
        if not free.any() or joint.start @ values[0] <= self.best_value + self.tolerance:
            return []
        urgency = np.where(free, loss.min(axis=-1) + self.tolerance * visits, -np.inf)
        cell = np.unravel_index(urgency.argmax(), urgency.shape)
        children = []
        for action in np.argsort(loss[cell], kind="stable")[::-1]:
            child = fixed.copy()
            child[cell] = action
            children.append((child, values))
        return children

    def _values(self, fixed: np.ndarray, above: np.ndarray) -> np.ndarray | None:
        """The node's optimal values [L, N], from an upper bound; None if they cannot beat the best."""
        joint, values, floor = self.joint, above.copy(), self.best_value + self.tolerance
        done = False
        while not done:
            if time.process_time() > self.deadline:
                bound = max(joint.start @ values[0] for _, values in self.stack)
                raise OutOfReachError(
                    f"the best policy is out of reach in {self.seconds:g} s: its value lies between "
                    f"{self.best_value:.6g} and {bound:.6g}; raise `seconds`, or use BehaviorSearch"
                )
            done = _lower(
                *self.mdp, joint.agent_state, joint.start, fixed, values, floor, self.settled, self.sweeps
            )
        return values if joint.start @ values[0] > floor else None


@njit(cache=True, inline="always")
def _backup(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row: int, values: np.ndarray) -> float:
    total = 0.0
    for k in range(indptr[row], indptr[row + 1]):
        total += data[k] * values[indices[k]]
    return total


@njit(cache=True)
def _lower(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    reward: np.ndarray,
    agent_state: np.ndarray,
    start: np.ndarray,
    fixed: np.ndarray,
    values: np.ndarray,
    floor: float,
    settled: float,
    sweeps: int,
) -> bool:
    """Value iteration in place. Each iterate is an upper bound, so it may stop once it is below `floor`."""
    period, (n, n_actions) = len(values), reward.shape
    for _ in range(sweeps):
        change = 0.0
        for phase in range(period - 1, -1, -1):
            following = values[(phase + 1) % period]
            for i in range(n):
                forced, best = fixed[phase, agent_state[i]], -np.inf
                for a in range(n_actions):
                    if forced == FREE or forced == a:  # noqa: SIM109
                        best = max(
                            best, reward[i, a] + _backup(indptr, indices, data, i * n_actions + a, following)
                        )
                change = max(change, values[phase, i] - best)
                values[phase, i] = best
        if change <= settled or (start * values[0]).sum() <= floor:
            return True
    return False


@njit(cache=True)
def _losses(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    reward: np.ndarray,
    agent_state: np.ndarray,
    start: np.ndarray,
    fixed: np.ndarray,
    values: np.ndarray,
    sweeps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Along the bound's policy: what fixing each action would lose [L, Z, A], and discounted visits [L, Z].

    They only order the search, so estimates are enough.
    """
    period, (n, n_actions) = len(values), reward.shape
    loss, visits = np.zeros((*fixed.shape, n_actions)), np.zeros(fixed.shape)
    now = start.copy()
    for t in range(sweeps * period):
        phase, following, then = t % period, values[(t + 1) % period], np.zeros(n)
        for i in np.flatnonzero(now):
            z, chosen, least = agent_state[i], 0, np.inf
            visits[phase, z] += now[i]
            for a in range(n_actions):
                if fixed[phase, z] == FREE or fixed[phase, z] == a:
                    gap = values[phase, i] - reward[i, a]
                    gap -= _backup(indptr, indices, data, i * n_actions + a, following)
                    loss[phase, z, a] += now[i] * gap
                    if gap < least:
                        chosen, least = a, gap
            for k in range(indptr[i * n_actions + chosen], indptr[i * n_actions + chosen + 1]):
                then[indices[k]] += now[i] * data[k]
        now = then
        if now.sum() < 1e-4:
            break
    return loss, visits
