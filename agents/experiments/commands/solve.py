"""The `solve` command."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.experiments.env_spec import parse_env_kwargs

if TYPE_CHECKING:
    from agents.core.evaluation import Comparison, Evaluation
    from agents.planning import Plan
    from pomdp_gym.env import Model
    from pomdp_gym.model import POMDP

EPISODES, LEARNING_SECONDS = 10_000, 60.0
TRIAL_STEPS = 100  # in which a faulty rule is found before any work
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
    against: str | None = None,
    policy: Path | None = None,
    out: Path | None = None,
    nodes: int = 16,
    horizon: int | None = None,
    simulations: int | None = None,
    overwrite: bool = False,
) -> None:
    """Find a policy for an environment's model, and play it.

    A table gets a plan, with bounds on the best return. For a simulator a policy is learned. One with a
    lookahead gets the online planner instead, unless --seconds, --policy or --out is given.

    Args:
        env: A short name, a Gymnasium id, the path of a model's file, or the module:Class of a simulator.
        env_kwargs: The environment's settings as key=value words, such as width=3 discount=0.99.
        seconds: The most time to plan or to learn for. None: 10 for a table, and 60 for a simulator.
        iterations: The most iterations on a table. Given without --seconds, it makes the plan reproducible.
        episodes: How many episodes the policy plays. None: 10,000, or fewer if they are slow.
        seed: Seeds the planning or the learning, and those episodes.
        against: The module:Class of your own rule. Learning starts from it, and the policy is set beside it.
        policy: Write the policy to this .py or .onnx file, unless it fails to beat the rule.
        out: A folder for the plan and pictures of its graph, or for the agent and its learning curve.
        nodes: The most nodes to draw. A larger graph is cut to its most visited ones.
        horizon: Solve for episodes of this many steps, and play them. The discount may then be 1.
        simulations: Plan online, with this many for each action.
        overwrite: Replace --policy, and files in --out that this command did not write or that changed since.
    """
    import gymnasium as gym

    from agents.analysis.inspection.diagram import MAX_DRAWN_NODES
    from agents.planning.expanders import looks_ahead
    from agents.planning.limits import MAX_EPISODES, MAX_HORIZON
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
    limit, out = horizon or time_limit(limit), out and out.expanduser()
    job = Job(env, model, limit, episodes, seed, against, policy, out, overwrite)
    is_table, needs_offline = isinstance(model, POMDP), seconds is not None or bool(policy or out)
    if iterations is not None and (simulations is not None or not is_table):
        raise ValueError("--iterations needs a table; a simulator takes --seconds or --simulations")
    if simulations is not None and needs_offline:
        raise ValueError("the online planner takes --simulations, not --seconds, --policy or --out")
    if simulations is not None or (not is_table and looks_ahead(model) and not needs_offline):
        _solve_online(job, simulations)
    elif isinstance(model, POMDP):
        _solve_table(job, model, seconds, iterations, horizon, nodes)
    else:
        _learn(job, LEARNING_SECONDS if seconds is None else seconds)


@dataclass
class Job:
    """What every way of solving is given. Making it checks the rule and the policy's path."""

    env: str
    model: Model
    limit: int | None
    episodes: int | None
    seed: int
    against: str | None
    policy: Path | None
    out: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        from agents.core.evaluation import evaluate
        from agents.experiments.imports import import_named
        from pomdp_gym.env import POMDPEnv

        self.rule = None if self.against is None else import_named(self.against)
        if self.rule is not None:
            evaluate(self.rule, POMDPEnv(self.model), 2, horizon=min(self.limit or TRIAL_STEPS, TRIAL_STEPS))
        if self.policy is not None:
            from agents.core.exporting.export import checked_path

            self.policy = checked_path(self.policy, self.overwrite, "--overwrite")
            self.policy.parent.mkdir(parents=True, exist_ok=True)

    def check_out(self, names: Collection[str]) -> None:
        from agents.experiments.report import outputs

        if self.out is not None:
            self.out.mkdir(parents=True, exist_ok=True)
            outputs.check_free(self.out, () if self.overwrite else names)

    def play(self, agent: Any, episodes: int, steps: int | None) -> tuple[Evaluation, Comparison | None]:
        """The agent's return, and its comparison with the rule if there is one."""
        from tqdm import tqdm

        from agents.core.evaluation import compare, evaluate
        from pomdp_gym.env import POMDPEnv

        env, how = POMDPEnv(self.model), f"playing {episodes:,} episodes"
        with tqdm(desc=how, unit=" steps", mininterval=0.5, delay=2, leave=False) as bar:
            if self.rule is None:
                return evaluate(agent, env, episodes, self.seed, horizon=steps, on_step=bar.update), None
            both = compare(agent, self.rule, env, episodes, self.seed, horizon=steps, on_step=bar.update)
        return both.first, both

    def conclude(self, agent: Any, comparison: Comparison | None) -> None:
        """Say whether to keep the rule, and otherwise write the policy."""
        from agents.experiments.learned_policy import verdict, with_interval

        if comparison is not None:
            print(f"your rule, {_span(self.limit)}: {with_interval(comparison.second)}")
            print(verdict(comparison, str(self.against)))
        if self.policy is None:
            return
        if comparison is not None and not comparison.low > 0:
            print(f"So {self.policy} was not written.")
            return
        from agents.core.exporting.export import export

        export(agent, self.policy, self.overwrite)
        print(f"Wrote {self.policy}")


def _solve_table(
    job: Job, model: POMDP, seconds: float | None, iterations: int | None, horizon: int | None, nodes: int
) -> None:
    from agents import planning
    from agents.experiments.report import outputs
    from agents.planning.reference import played_steps
    from agents.planning.search import checked_limits

    if job.out is not None and horizon:
        raise ValueError("--out needs a plan without --horizon, since its files hold no other")
    limits, steps = (
        checked_limits(model, seconds, iterations, horizon),
        played_steps(job.limit, model.discount),
    )
    job.check_out(FILES + NAMES_FILES)
    with _progress_bar(*limits) as progress:
        plan = planning.solve(model, seconds, iterations, job.seed, progress, horizon)
    if job.out is not None:  # first, so that nothing after it can lose the plan
        with outputs.writing(job.out, overwrite=job.overwrite) as new:
            planning.save_policy(plan, new / "policy.alpha")

    limit = job.limit or steps
    print(f"{job.env}: {model}")
    print(f"best value, {_span(plan.horizon)}: between {plan.lower:.6g} and {plan.upper:.6g}", flush=True)
    result, comparison = job.play(plan, job.episodes or EPISODES, steps)
    print(f"planner's policy, {limit:,} steps: {_played(result, model)}")
    _print_baselines(model, limit, job.seed)
    job.conclude(plan, comparison)
    if job.out is not None:
        with outputs.writing(job.out, overwrite=job.overwrite) as new:
            _write_graph(new, Path(job.env).name, plan, limit, nodes)
        print(f"Wrote {', '.join(FILES)} in {job.out}")
    if horizon is None:
        _explain(model.discount, limit)


def _learn(job: Job, seconds: float) -> None:
    from gymnasium.wrappers import TimeLimit

    from agents.core.settings import checked
    from agents.experiments import learned_policy
    from agents.experiments.report import outputs
    from agents.informed.agent import InformedQ
    from agents.planning.limits import MAX_SECONDS
    from agents.planning.reference import simulated_steps
    from pomdp_gym.env import POMDPEnv

    checked("seconds", seconds, float, above=0, most=MAX_SECONDS)
    job.check_out(learned_policy.FILES)
    env, steps = POMDPEnv(job.model), simulated_steps(job.limit, job.model.discount)
    agent = InformedQ(TimeLimit(env, job.limit) if job.limit else env, job.seed)
    print(f"{job.env}: {job.model}")
    print(f"There is no table, so there are no bounds. Learning a policy for {seconds:g} s.", flush=True)
    learned_policy.learn_with_bar(agent, seconds, job.rule)
    if job.out is not None:  # first, so that nothing after it can lose the agent
        with outputs.writing(job.out, overwrite=job.overwrite) as new:
            agent.save(new / learned_policy.AGENT)

    print("learning curve:", ", ".join(f"{point.mean:.4g}" for point in agent.curve), flush=True)
    episodes = job.episodes or min(EPISODES, 5 * agent.curve[-1].episodes)
    result, comparison = job.play(agent, episodes, steps)
    print(f"learned policy, {_span(job.limit)}: {learned_policy.with_interval(result)}")
    lines = {"blind baseline": _print_baselines(job.model, job.limit or steps, job.seed)}
    job.conclude(agent, comparison)
    if job.out is not None:
        lines |= {"your rule": comparison.second.mean} if comparison else {}
        with outputs.writing(job.out, overwrite=job.overwrite) as new:
            learned_policy.draw_curve(new / learned_policy.CURVE, job.env, agent, result, lines)
        print(f"Wrote {', '.join(learned_policy.FILES)} in {job.out}")


def _solve_online(job: Job, simulations: int | None) -> None:
    from agents.planning import OnlinePlanner
    from agents.planning.baselines import affordable_episodes, usual_simulations
    from agents.planning.reference import played_steps, simulated_steps
    from pomdp_gym.model import POMDP

    model = job.model
    steps = (played_steps if isinstance(model, POMDP) else simulated_steps)(job.limit, model.discount)
    simulations = usual_simulations(model) if simulations is None else simulations
    planner = OnlinePlanner(model, simulations, job.seed, horizon=steps)
    why = "" if isinstance(model, POMDP) else "There is no table, so there are no bounds. "
    print(f"{job.env}: {model}")
    print(f"{why}The online planner runs up to {planner.simulations:,} simulations a step.", flush=True)
    result, comparison = job.play(
        planner, job.episodes or affordable_episodes(planner, steps, job.seed), steps
    )
    print(f"online planner, {_span(job.limit or steps)}: {_played(result, model)}")
    _print_baselines(model, job.limit or steps, job.seed)
    job.conclude(planner, comparison)


def _print_baselines(model: Model, horizon: int | None, seed: int) -> float:
    """Returns the blind one."""
    from agents.planning import blind_return, random_return
    from agents.planning.baselines import sampled_baselines
    from pomdp_gym.model import POMDP

    if isinstance(model, POMDP):
        exact: Any = random_return(model, horizon), blind_return(model, horizon)
    else:
        exact = model.known_returns(horizon, model.discount)
    if exact is None:
        sampled = sampled_baselines(model, horizon, model.discount, seed)
        texts, blind = list(map(_sampled, sampled)), sampled[1].mean
    else:
        texts, blind = [f"{value:.5g} (exact)" for value in exact], exact[1]
    for name, text in zip(("random policy", "blind baseline", "best policy"), texts, strict=False):
        print(f"{name}, {_span(horizon)}: {text}")
    return blind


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
