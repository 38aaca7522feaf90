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
    from agents.core.evaluation import Evaluation
    from agents.planning import Plan
    from pomdp_gym.env import Model

EPISODES = 10_000
FILES = ("policy.alpha", "policy.pg", "controller.dot", "controller.png")
NAMES_FILES = ("policy.alpha.json", "policy.pg.json")


def solve(
    env: str,
    /,
    env_kwargs: tuple[str, ...] = (),
    seconds: float | None = None,
    iterations: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    nodes: int = 16,
    horizon: int | None = None,
    simulations: int | None = None,
    overwrite: bool = False,
) -> None:
    """Bound the best return of an environment's model, and play the planner's policy.

    A model without a table gets the online planner, which searches before each action and has no bounds.

    Args:
        env: A short name, a Gymnasium id, the path of a model's file, or the module:Class of a simulator.
        env_kwargs: The environment's settings as key=value words, such as width=3 discount=0.99.
        seconds: The most time to plan for; 10 if neither limit is given.
        iterations: The most iterations. Given without --seconds, it makes the result reproducible.
        episodes: How many episodes the policy plays. None: 10,000, or for the online planner 30 to 1,000.
        seed: Seeds the planner and those episodes.
        out: A folder for the plan, as policy.alpha and policy.pg, and for pictures of its policy graph.
        nodes: The most nodes to draw. A larger graph is cut to its most visited ones.
        horizon: Plan for episodes of this many steps, and play them. The discount may then be 1.
        simulations: Plan online, with this many for each action, even if there is a table.
        overwrite: Also replace files in --out that this command did not write, or that changed since.
    """
    import gymnasium as gym

    from agents import planning
    from agents.analysis.inspection.diagram import MAX_DRAWN_NODES
    from agents.experiments.report import outputs
    from agents.planning.limits import MAX_EPISODES, MAX_HORIZON
    from agents.planning.reference import played_steps
    from agents.planning.search import checked_limits
    from pomdp_gym._checks import time_limit, whole_number
    from pomdp_gym.model import POMDP
    from pomdp_gym.registration import make_model, resolve

    if episodes is not None:
        whole_number("episodes", episodes, least=2, most=MAX_EPISODES)
    if horizon is not None:
        whole_number("horizon", horizon, most=MAX_HORIZON)
    whole_number("nodes", nodes, most=MAX_DRAWN_NODES)
    whole_number("seed", seed, least=0)
    given = parse_env_kwargs(env_kwargs)
    model, limit = make_model(env, **given), given.get("max_episode_steps")
    if limit is None:
        limit = gym.spec(resolve(env)[0].rpartition(":")[2]).max_episode_steps
    limit = horizon or time_limit(limit)
    is_online = simulations is not None or not isinstance(model, POMDP)
    if out is not None and (is_online or horizon):
        raise ValueError(
            "--out needs a table and no --horizon or --simulations: its files hold no other plan"
        )
    if is_online:
        if seconds is not None or iterations is not None:
            raise ValueError(
                "the online planner takes --simulations and --episodes, not --seconds or --iterations"
            )
        _solve_online(env, model, limit, simulations, episodes, seed)
        return
    limits, steps = checked_limits(model, seconds, iterations, horizon), played_steps(limit, model.discount)
    if out is not None:
        (out := out.expanduser()).mkdir(parents=True, exist_ok=True)
        outputs.check_free(out, () if overwrite else FILES + NAMES_FILES)
    with _progress_bar(*limits) as progress:
        plan = planning.solve(model, seconds, iterations, seed, progress, horizon)

    if out is not None:  # first, so that nothing after it can lose the plan
        with outputs.writing(out, overwrite=overwrite) as new:
            planning.save_policy(plan, new / "policy.alpha")
    _play(env, plan, limit or steps, steps, episodes or EPISODES, seed)
    if out is not None:
        with outputs.writing(out, overwrite=overwrite) as new:
            _write_graph(new, Path(env).name, plan, limit or steps, nodes)
        print(f"Wrote {', '.join(FILES)} in {out}")
    if horizon is None:
        _explain(model.discount, limit or steps)


def _play(env: str, plan: Plan, horizon: int, steps: int, episodes: int, seed: int) -> None:
    from agents.core.evaluation import evaluate
    from pomdp_gym.env import POMDPEnv

    print(f"{env}: {plan.model}")
    print(f"best value, {_span(plan.horizon)}: between {plan.lower:.6g} and {plan.upper:.6g}", flush=True)
    result = evaluate(plan, POMDPEnv(plan.model), episodes, seed, horizon=steps)
    print(f"planner's policy, {horizon:,} steps: {_played(result, plan.model)}")
    _print_baselines(plan.model, horizon, seed)


def _solve_online(
    env: str, model: Model, limit: int | None, simulations: int | None, episodes: int | None, seed: int
) -> None:
    from tqdm import tqdm

    from agents.core.evaluation import evaluate
    from agents.planning import OnlinePlanner
    from agents.planning.baselines import affordable_episodes, usual_simulations
    from agents.planning.reference import played_steps, simulated_steps
    from pomdp_gym.env import POMDPEnv
    from pomdp_gym.model import POMDP

    steps = (played_steps if isinstance(model, POMDP) else simulated_steps)(limit, model.discount)
    simulations = usual_simulations(model) if simulations is None else simulations
    planner = OnlinePlanner(model, simulations, seed, horizon=steps)
    why = "" if isinstance(model, POMDP) else "There is no table, so there are no bounds. "
    print(f"{env}: {model}")
    print(f"{why}The online planner runs up to {planner.simulations:,} simulations a step.", flush=True)
    episodes = episodes or affordable_episodes(planner, steps, seed)
    with tqdm(desc=f"playing {episodes:,} episodes", unit=" steps", mininterval=0.5) as bar:
        result = evaluate(planner, POMDPEnv(model), episodes, seed, horizon=steps, on_step=bar.update)
    print(f"online planner, {_span(limit or steps)}: {_played(result, model)}")
    _print_baselines(model, limit or steps, seed)


def _print_baselines(model: Model, horizon: int | None, seed: int) -> None:
    from agents.planning import blind_return, random_return
    from agents.planning.baselines import sampled_baselines
    from pomdp_gym.model import POMDP

    if isinstance(model, POMDP):
        returns = [f"{exact(model, horizon):.5g} (exact)" for exact in (random_return, blind_return)]
    elif (known := model.known_returns(horizon, model.discount)) is not None:
        returns = [f"{value:.5g} (exact)" for value in known]
    else:
        returns = list(map(_sampled, sampled_baselines(model, horizon, model.discount, seed)))
    for name, text in zip(("random policy", "blind baseline", "best policy"), returns, strict=False):
        print(f"{name}, {_span(horizon)}: {text}")


def _span(horizon: int | None) -> str:
    return f"{horizon:,} steps" if horizon else "no time limit"


def _played(result: Evaluation, model: Model) -> str:
    """The error of a fit is far larger than that of sampling it, so a fitted model gets no ±."""
    from agents.latent.fitted import is_fitted

    if not is_fitted(model):
        return _sampled(result)
    return (
        f"about {result.mean:.3g} in this model\n"
        "  This model was fitted, so no figure here is about the real system, where the policy may earn far\n"
        "  less. `pomdp-gym fit` gives a cautious policy, and an interval for its real return."
    )


def _sampled(result: Evaluation) -> str:
    return f"{result.mean:.5g} ± {result.stderr:.2g} (standard error, {len(result.returns):,} episodes)"


def _explain(discount: float, horizon: int) -> None:
    why = (
        "Why the figures differ: the bounds count rewards without a time limit, while an episode stops after "
        f"{horizon:,} steps, which leaves out {100 * discount**horizon:.2g}% of the discount's weight. "
        "The policy's return is also a sample, and the policy may be better than the lower bound proves. "
        "Compare agents with the policy's return; it is a reference, not an upper bound. "
        f"--horizon {horizon} plans for the limit."
    )
    print(f"\n{textwrap.fill(why, 100, break_on_hyphens=False)}")


def _write_graph(folder: Path, env: str, plan: Plan, horizon: int, nodes: int) -> None:
    from agents import planning
    from agents.analysis.inspection import controller_figure
    from agents.analysis.inspection.diagram import model_diagram

    graph, model = planning.policy_graph(plan), plan.model
    planning.save_policy(graph, folder / "policy.pg")
    value, limited = graph.value(model), graph.value(model, horizon)
    values = f"{value:.4g} with no time limit, and {limited:.4g} over {horizon:,} steps"
    print(f"policy graph: {values} (exact)")
    caption = [f"Exact value of the whole graph (γ = {model.discount:g}): {values}."]
    diagram = model_diagram(f"{env}: the planner's policy graph", caption, graph, model, horizon, nodes)
    controller_figure.write(folder, diagram)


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
