"""Bringing a stored latent agent to today's form."""

from typing import Any

FORMAT = 2


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 only counted the steps of its open episode, and kept the parts of its fit at the top."""
    if "solution" in state:
        return state
    collector = {**state["collector"], "open": [[], [], []], "unrecorded": state["collector"]["open_steps"]}
    solution = [state[part] for part in ("fitted", "plan", "metrics", "fitted_steps")]
    return {
        "collector": collector,
        "search": state["search"],
        "routes": state["routes"],
        "solution": solution,
    }
