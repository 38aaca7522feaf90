"""The `solve` command."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agents.experiments.env_spec import parse_env_kwargs


def solve(
    env: str,
    /,
    env_kwargs: tuple[str, ...] = (),
    seconds: float | None = None,
    iterations: int | None = None,
    episodes: int = 10_000,
    seed: int = 0,
) -> None:
    """Bound the best return of an environment's model, and play the planner's policy.

    Args:
        env: A short name, a Gymnasium id or the path of a .pomdp file.
        env_kwargs: The environment's settings as key=value words, such as width=3 discount=0.99.
        seconds: The most time to plan for; 10 if neither limit is given.
        iterations: The most iterations. Given without --seconds, it makes the result reproducible.
        episodes: How many episodes the policy plays afterwards.
        seed: Seeds the planner and those episodes.
    """
    import gymnasium as gym

    from agents import planning
    from agents.evaluation import evaluate
    from agents.planning.returns import effective_horizon
    from agents.planning.search import checked_limits
    from pomdp_gym._checks import time_limit, whole_number
    from pomdp_gym.env import POMDPEnv
    from pomdp_gym.registration import make_model, resolve

    whole_number("episodes", episodes, least=2)
    whole_number("seed", seed, least=0)
    given = parse_env_kwargs(env_kwargs)
    model, limit = make_model(env, **given), given.get("max_episode_steps")
    if limit is None:
        limit = gym.spec(resolve(env)[0].rpartition(":")[2]).max_episode_steps
    limit = time_limit(limit)
    with _progress_bar(*checked_limits(model, seconds, iterations)) as progress:
        plan = planning.solve(model, seconds, iterations, seed, progress)

    horizon = limit or effective_horizon(model.discount)
    print(f"{env}: {model}")
    print(f"best value, no time limit: between {plan.lower:.6g} and {plan.upper:.6g}", flush=True)
    result = evaluate(plan, POMDPEnv(model), episodes, seed, horizon=horizon)
    sampled = f"{result.mean:.5g} ± {result.stderr:.2g} (standard error, {episodes:,} episodes)"
    print(f"planner's policy, {horizon:,} steps: {sampled}")
    print(f"random policy, {horizon:,} steps: {planning.random_return(model, horizon):.5g} (exact)")
    why = (
        "Why they differ: the bounds count rewards without a time limit, while an episode stops after "
        f"{horizon:,} steps, which leaves out {100 * model.discount**horizon:.2g}% of the discount's weight. "
        "The policy's return is also a sample, and the policy may be better than the lower bound proves. "
        "Compare agents with the policy's return; it is a reference, not an upper bound."
    )
    print(f"\n{textwrap.fill(why, 100)}")


@contextmanager
def _progress_bar(seconds: float, iterations: float) -> Iterator[Callable[[int, float, float], None]]:
    """A bar that fills toward the nearer limit, and shows the bounds."""
    from tqdm import tqdm

    began, shape = 0.0, "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"

    def show(done: int, lower: float, upper: float) -> None:
        nonlocal began
        began = began or time.perf_counter()
        bar.set_description_str(f"iteration {done}: {lower:.6g} to {upper:.6g}", refresh=False)
        bar.update(
            min(100, int(100 * max((time.perf_counter() - began) / seconds, done / iterations))) - bar.n
        )

    with tqdm(total=100, desc="preparing", bar_format=shape, miniters=0, mininterval=0.5) as bar:
        yield show
        bar.n = 100  # also when the bounds met before either limit
