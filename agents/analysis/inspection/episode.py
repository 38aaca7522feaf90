"""One episode of an agent, beside the exact belief and the Bayes predictor."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from agents.analysis.inspection import episode_figure
from agents.analysis.inspection.decoding import decode, exact_beliefs
from agents.analysis.inspection.episode_figure import AGENT, EXACT, HAPPENED, Panel, chances_panel
from agents.analysis.inspection.readout import forecasts, memories
from agents.analysis.inspection.recording import Playthrough, Recording
from agents.analysis.inspection.subject import Subject
from agents.core.storage import replacing
from pomdp_gym.frames import labeled_frame
from pomdp_gym.model import POMDP
from pomdp_gym.rendering import Renderer
from pomdp_gym.trackers import Forecast

DECODED_STEPS = 10_000
MAX_BELIEF_WORK = 2 * 10**8  # states × steps
MAX_FEATURE_ENTRIES = 2 * 10**7  # features × steps
FRAME_MILLISECONDS = 900


def write_episode(out: Path, subject: Subject, steps: int) -> tuple[list[str], list[str]]:
    """Write episode.png and, with a model, episode.gif. Returns the files' names and the notes."""
    affordable = MAX_BELIEF_WORK // subject.model.n_states if subject.model else 0
    tracker = subject.tracker
    if tracker is not None and not tracker.is_finite:
        affordable = min(affordable, MAX_FEATURE_ENTRIES // tracker.size)
    recording = subject.record(min(DECODED_STEPS, affordable), max(steps, 50), False, stream=0)
    model = subject.model if recording.is_faithful else None
    seen, inner = recording.seen[0], recording.inner[0]
    shown = slice(min(steps, len(seen.actions)))
    forecast = Forecast() if tracker is None else forecasts(tracker, subject.env, seen)
    layer = subject.env.unwrapped if model else subject.env
    spaces = layer.observation_space, layer.action_space
    episode = inner if model else seen
    names = ([*model.observation_names, "(nothing yet)"], model.action_names) if model else (None, None)
    panels = [
        episode_figure.values_panel("Observation", episode.observations[shown], spaces[0], names[0]),
        episode_figure.values_panel("Action that follows", episode.actions[shown], spaces[1], names[1]),
    ]
    legend, notes = {HAPPENED: "what was true"}, []
    if model is None:
        notes.append(
            f"{subject.why_no_model}, so there is no true state, belief, Bayes predictor or episode.gif."
        )
    else:
        legend[EXACT] = "exact, by Bayes' rule"
        panels.append(_belief_panel(subject, model, recording, shown, notes))
    if tracker is None:
        notes.append("This agent does not show its state, so nothing is decoded from it.")
    elif forecast.rewards is None and forecast.observations is None:
        notes.append("This agent makes no predictions.")
    if tracker is not None and (model or forecast.rewards is not None):
        legend[AGENT] = "the agent's"
    panels += _prediction_panels(model, seen, episode, forecast, spaces[0], shown)
    length = (
        "" if shown.stop == len(seen.actions) and seen.terminated else f"the first {shown.stop} steps of "
    )
    files = [
        episode_figure.write(out, f"{subject.title}: {length}an episode", panels, shown.stop, legend, notes)
    ]
    return files + ([_write_gif(out, subject, model, inner, shown.stop)] if model else []), notes


def _belief_panel(
    subject: Subject, model: POMDP, recording: Recording, shown: slice, notes: list[str]
) -> Panel:
    episode, decoded = recording.inner[0], None
    exact, states = np.array(list(exact_beliefs(model, episode)))[shown], episode.states[shown]
    notes.append("A bar that fills its cell is a probability of 1.")
    if subject.tracker is not None:
        held = [memories(subject.tracker, subject.env, seen) for seen in recording.seen]
        decoding = decode(model, recording.inner, held, episode_figure.notable_rows(states, exact))
        decoded = decoding.beliefs[shown]
        notes.append(
            "The agent's belief is decoded from its state, by a decoder fitted on other episodes. Its mean "
            f"total variation distance from the exact belief is {decoding.error:.1%}. Without memory, from "
            f"the latest action and observation alone, it is {decoding.memoryless_error:.1%}."
        )
    return chances_panel(
        "True state, and the belief about it before the action", model.state_names, states, exact, decoded
    )


def _prediction_panels(
    model: POMDP | None,
    seen: Playthrough,
    episode: Playthrough,
    forecast: Forecast,
    space: gym.Space,
    shown: slice,
) -> list[Panel]:
    exact_observations = exact_rewards = observations = None
    if model is not None:
        pairs = list(zip(exact_beliefs(model, episode), episode.actions[shown], strict=False))
        exact_observations = np.array([model.predict_observation(belief, action) for belief, action in pairs])
        exact_rewards = np.array([belief @ model.expected_reward[:, action] for belief, action in pairs])
    rewards = None if forecast.rewards is None else forecast.rewards[shown]
    panels = [episode_figure.reward_panel(episode.rewards[shown], exact_rewards, rewards)]
    if isinstance(space, gym.spaces.Discrete):
        names = model.observation_names if model else [str(space.start + i) for i in range(space.n)]
        # An agent behind a wrapper predicts the wrapper's observations, which are not these.
        if forecast.observations is not None and np.array_equal(seen.observations, episode.observations):
            observations = forecast.observations[shown, : len(names)]
        if model or observations is not None:
            following = np.subtract(episode.observations[1:][shown], space.start).tolist()
            title = "Next observation, and its prediction"
            panels.insert(0, chances_panel(title, names, following, exact_observations, observations))
    return panels


def _write_gif(out: Path, subject: Subject, model: POMDP, episode: Playthrough, steps: int) -> str:
    renderer = Renderer(model, getattr(subject.env.unwrapped, "layout", None), "rgb_array")
    states = [state or 0 for state in episode.states]
    renderer.reset(states[0], episode.observations[0])
    frames = [Image.fromarray(labeled_frame(renderer, subject.title))]
    for t in range(steps):
        ended = episode.terminated and t + 1 == len(episode.actions)
        renderer.step(
            episode.actions[t], states[t + 1], episode.observations[t + 1], episode.rewards[t], ended
        )
        frames.append(Image.fromarray(labeled_frame(renderer, subject.title)))
    with replacing(out / "episode.gif") as path:
        frames[0].save(path, save_all=True, append_images=frames[1:], duration=FRAME_MILLISECONDS, loop=0)
    return "episode.gif"
