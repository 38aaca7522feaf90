"""The `fit` command."""

import sys
import textwrap
from pathlib import Path

from agents.latent.settings import DEFAULT_STATES, LatentSettings

SUFFIXES = (".pomdp", ".npz")


def fit(
    log: Path,
    /,
    out: Path,
    discount: float = 0.95,
    max_states: int = DEFAULT_STATES,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Fit a POMDP to a log of steps.

    Args:
        log: A CSV file with the columns episode, action, observation, reward and, optionally, terminated.
        out: The model file to write: .npz, which loses nothing, or .pomdp, which holds the nearest model.
        discount: The discount to store with the model. It does not change the fit.
        max_states: The most latent states. Held-out episodes choose how many of them are used.
        seed: Seeds the fit.
        overwrite: Replace the model file if it exists.
    """
    from agents.latent.log import read_log

    LatentSettings(discount, max_states)  # checks them
    out = out.expanduser()
    if out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out is {out}; it should end in {' or '.join(SUFFIXES)}")
    if out.exists() and not overwrite:
        raise ValueError(f"{out} exists; give another --out, or --overwrite")
    episodes = read_log(log)
    out.parent.mkdir(parents=True, exist_ok=True)
    print(f"{log}: {episodes}", flush=True)

    from tqdm import tqdm

    from agents.core.storage import replacing
    from agents.latent.fit import fit_pomdp
    from pomdp_gym import nearest_for_pomdp_format, save_pomdp

    with tqdm(desc="starting", bar_format="{elapsed} cycle {n}: {desc}", mininterval=0, leave=False) as bar:

        def show(n_states: int, log_likelihood: float) -> None:
            bar.set_description_str(f"{n_states} states, log-likelihood {log_likelihood:.4f}", refresh=False)
            bar.update()

        result = fit_pomdp(episodes, discount, seed, max_states, show)

    model, changes = (
        (result.model, []) if out.suffix.lower() == ".npz" else nearest_for_pomdp_format(result.model)
    )
    with replacing(out) as partial:
        save_pomdp(model, partial)
    print(f"states: {result.model.n_states}")
    print(
        f"held-out log-likelihood: {result.log_likelihood:.4f} nats a step, "
        f"against {result.memoryless_log_likelihood:.4f} without memory"
    )
    print(f"wrote {out}: {model}")
    if changes:
        print("The .pomdp format cannot hold the whole fit, which .npz can:")
    for change in changes:
        print(textwrap.fill(change, 100, initial_indent="- ", subsequent_indent="  "))
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
