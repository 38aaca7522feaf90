"""The `solve` command."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agents.experiments.env_spec import parse_env_kwargs

if TYPE_CHECKING:
    from agents.planning import Plan


def solve(
    env: str,
    /,
    env_kwargs: tuple[str, ...] = (),
    seconds: float | None = None,
    iterations: int | None = None,
    episodes: int = 10_000,
    seed: int = 0,
    out: Path | None = None,
    nodes: int = 16,
) -> None:
    """Bound the best return of an environment's model, and play the planner's policy.

    Args:
        env: A short name, a Gymnasium id or the path of a model's file.
        env_kwargs: The environment's settings as key=value words, such as width=3 discount=0.99.
        seconds: The most time to plan for; 10 if neither limit is given.
        iterations: The most iterations. Given without --seconds, it makes the result reproducible.
        episodes: How many episodes the policy plays afterwards.
        seed: Seeds the planner and those episodes.
        out: A folder for the plan, as policy.alpha and policy.pg, and for pictures of its policy graph.
        nodes: The most nodes to draw. A larger graph is cut to its most visited ones.
    """
    import gymnasium as gym

    from agents import planning
    from agents.analysis.inspection.diagram import MAX_DRAWN_NODES
    from agents.core.evaluation import evaluate
    from agents.planning.limits import MAX_EPISODES
    from agents.planning.reference import played_steps
    from agents.planning.search import checked_limits
    from pomdp_gym._checks import time_limit, whole_number
    from pomdp_gym.env import POMDPEnv
    from pomdp_gym.registration import make_model, resolve

    whole_number("episodes", episodes, least=2, most=MAX_EPISODES)
    whole_number("nodes", nodes, most=MAX_DRAWN_NODES)
    whole_number("seed", seed, least=0)
    given = parse_env_kwargs(env_kwargs)
    model, limit = make_model(env, **given), given.get("max_episode_steps")
    if limit is None:
        limit = gym.spec(resolve(env)[0].rpartition(":")[2]).max_episode_steps
    limits, limit = checked_limits(model, seconds, iterations), time_limit(limit)
    steps = played_steps(limit, model.discount)
    if out is not None:
        (out := out.expanduser()).mkdir(parents=True, exist_ok=True)
    with _progress_bar(*limits) as progress:
        plan = planning.solve(model, seconds, iterations, seed, progress)

    if out is not None:  # first, so that nothing after it can lose the plan
        planning.save_policy(plan, out / "policy.alpha")
    horizon = limit or steps
    print(f"{env}: {model}")
    print(f"best value, no time limit: between {plan.lower:.6g} and {plan.upper:.6g}", flush=True)
    result = evaluate(plan, POMDPEnv(model), episodes, seed, horizon=steps)
    sampled = f"{result.mean:.5g} ± {result.stderr:.2g} (standard error, {episodes:,} episodes)"
    print(f"planner's policy, {horizon:,} steps: {sampled}")
    print(f"random policy, {horizon:,} steps: {planning.random_return(model, horizon):.5g} (exact)")
    print(f"blind baseline, {horizon:,} steps: {planning.blind_return(model, horizon):.5g} (exact)")
    if out is not None:
        _write_graph(out, Path(env).name, plan, horizon, nodes)
    why = (
        "Why they differ: the bounds count rewards without a time limit, while an episode stops after "
        f"{horizon:,} steps, which leaves out {100 * model.discount**horizon:.2g}% of the discount's weight. "
        "The policy's return is also a sample, and the policy may be better than the lower bound proves. "
        "Compare agents with the policy's return; it is a reference, not an upper bound."
    )
    print(f"\n{textwrap.fill(why, 100)}")


def _write_graph(out: Path, env: str, plan: Plan, horizon: int, nodes: int) -> None:
    from agents import planning
    from agents.analysis.inspection import controller_figure
    from agents.analysis.inspection.diagram import model_diagram

    graph, model = planning.policy_graph(plan), plan.model
    planning.save_policy(graph, out / "policy.pg")
    value, limited = graph.value(model), graph.value(model, horizon)
    values = f"{value:.4g} with no time limit, and {limited:.4g} over {horizon:,} steps"
    print(f"policy graph: {values} (exact)")
    caption = [f"Exact value of the whole graph (γ = {model.discount:g}): {values}."]
    diagram = model_diagram(f"{env}: the planner's policy graph", caption, graph, model, horizon, nodes)
    names = ["policy.alpha", "policy.pg", *controller_figure.write(out, diagram)]
    print(f"Wrote {', '.join(names)} in {out}")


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
