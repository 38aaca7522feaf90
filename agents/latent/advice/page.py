"""The advice as one HTML page that needs no network and has no script. All text passes through `escape`."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from html import escape

from agents.latent.advice.interval import Interval
from agents.latent.advice.study import Study
from agents.latent.advice.verdict import Verdict

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2530; background: white; max-width: 60rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dbe1 }
.table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .35rem .9rem .35rem 0;
         border-bottom: 1px solid #e6eaee }
.conclusion { padding: .8rem 1rem; border-left: 5px solid #b26a00; background: #fff6e5; font-size: 1.15rem }
.conclusion.gain { border-color: #1d7a46; background: #eaf7ef }
img { max-width: 100% }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(
    verdict: Verdict,
    headline: str,
    is_gain: bool,
    intervals: Iterable[tuple[str, Interval, Interval | None]],
    notes: Sequence[str],
    policy: Sequence[Sequence[str]],
    picture: bytes,
) -> str:
    """`intervals` have a name and a check each, and `policy` is a table in words, with its header."""
    study, number = verdict.study, verdict.number

    def span(interval: Interval | None) -> str:
        return f"{number(interval.low)} to {number(interval.high)}" if interval else ""

    returns = [(name, number(own.estimate), span(own), span(check)) for name, own, check in intervals]
    image = base64.b64encode(picture).decode()
    body = [
        _tag("h1", "Advice from a log"),
        f'<p class="conclusion{" gain" * is_gain}">{escape(headline)}</p>',
        _tag("h2", "What to expect"),
        _tag("p", f"Each figure is the mean {verdict.heading}, with a discount of {study.discount:g}."),
        _table([("", "Estimate", "90% interval", "Doubly robust check"), *returns]),
        _tag(
            "p",
            "The check reweights the logged episodes in place of playing in the model. "
            "It is wide where few of them did as the policy would.",
        ),
        *(_tag("p", note) for note in notes),
        _tag("h2", "The hidden states"),
        _tag("p", "No column shows the state. The fit infers it, and each state has these typical readings."),
        _table(_states(study)),
        _tag("h2", "The policy"),
        _tag("p", "It keeps a probability for each state, updates it after each step, and acts on it."),
        _table(policy),
        f'<p><img alt="The states and their transitions" src="data:image/png;base64,{image}"></p>',
        _tag("h2", "How well the fit predicts"),
        *_predictions(study),
        _tag("h2", "What this assumes"),
        _list(_assumptions(study)),
        _tag("h2", "How the log was read"),
        _list([_size(study), *study.episodes.description.splitlines(), *study.warnings]),
    ]
    head = [
        '<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", "Advice from a log"),
        f"<style>{STYLE}</style>",
    ]
    return "\n".join(
        ['<!doctype html>\n<html lang="en">\n<head>', *head, "</head>\n<body>", *body, "</body>\n</html>\n"]
    )


def _states(study: Study) -> Sequence[tuple[str, ...]]:
    portraits, episodes = study.portraits, study.episodes
    actions = [(episodes.actions == a).mean() for a in range(len(episodes.action_names))]
    paid = (actions @ study.model.average.expected_rewards()) * (-1 if episodes.is_cost else 1)
    header = (
        "State",
        "Share of the steps",
        "Typical readings",
        f"Mean {'cost' if episodes.is_cost else 'reward'} of a step",
    )
    return [header] + [
        (name, f"{portraits.shares[k]:.0%}", ", ".join(portraits.typical(k, most=4)), f"{paid[k]:,.3g}")
        for k, name in enumerate(study.state_names)
    ]


def _predictions(study: Study) -> list[str]:
    if not study.predictions:
        return [_tag("p", "This fit has no such record. Fit the log again to get one.")]
    rows: list[tuple[str, ...]] = [("Column", "Error", "With the fit", "From the action alone")]
    for column, is_real, error, baseline in study.predictions:
        sizes = (f"{x:,.3g}" if is_real else f"{x:.0%}" for x in (error, baseline))
        rows.append((column, "root mean square" if is_real else "wrong guesses", *sizes))
    return [
        _tag("p", "These are errors one step ahead, on a sixth of the log that the fit had not seen."),
        _table(rows),
    ]


def _assumptions(study: Study) -> list[str]:
    episodes, conditions = study.episodes, study.model.conditions
    lines = [
        "Whoever chose the actions knew no more than the log holds. If they also saw something that is not "
        "logged, every figure here may be far off.",
        "The system stays as it was, and new episodes begin as the logged ones did.",
        "What the log never tried is no worse than its worst reward.",
    ]
    if (~episodes.terminated & (episodes.lengths < episodes.lengths.max())).any():
        lines.append("An episode that was cut short would have gone on like the others.")
    if names := [column.name for column in episodes.context_columns]:
        kept = ", ".join(names[i] for i in conditions.columns) or "none"
        lines.append(
            f"No action changes the context ({', '.join(names)}). Of it, the fit found a use for {kept}."
        )
    if study.reads_rewards:
        lines.append("Each reward is known before the next action.")
    if not episodes.clock:
        lines.append("Each row is one step, however long it took.")
    if study.trainer.possible is not None:
        lines.append("The transitions that were ruled out never happen.")
    return lines


def _size(study: Study) -> str:
    return f"{len(study.episodes.lengths):,} episodes, with {study.episodes.n_steps:,} steps"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = ("".join(_tag("td" if i else "th", cell) for cell in row) for i, row in enumerate(rows))
    return f'<div class="table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'
