import pytest

from agents import PASQL, LatentAgent
from tests.agents.experiments.make_fixtures import FIXTURES


@pytest.mark.parametrize("agent", [LatentAgent, PASQL])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.npz", "holds a model; open it with load_pomdp"),
        ("model.pomdp", "is not an .npz file"),
        ("deep.zip", "holds a deep agent"),
        ("policy.pth", "holds no saved agent"),
    ],
)
def test_a_file_of_another_kind_is_named_as_such(agent, name, message):
    with pytest.raises(ValueError, match=message):
        agent.load(FIXTURES / "commit-54eabf9" / "saved" / name)
