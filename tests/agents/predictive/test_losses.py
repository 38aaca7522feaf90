import pytest
import torch
from gymnasium import spaces
from torch.distributions import Dirichlet, Normal

from agents import PredictiveA2C
from agents.predictive import losses
from agents.recurrent.sequences import joined
from tests.agents.toy_envs import TINY, Noise


def step_losses(agent, histories):
    batch = agent.policy.batch(joined(histories))
    return torch.stack(
        [*(agent.policy.o_model.losses(batch) | agent.policy.r_model.losses(batch)).values()], 1
    )


def test_the_reference_loss_is_dirichlets_and_its_gradient_is_equation_8():
    torch.manual_seed(0)
    logits = torch.randn(4, 5, dtype=torch.float64, requires_grad=True)
    counts = torch.randint(0, 9, (4, 5)).double()
    parts = [slice(0, 2), slice(2, 5)]
    log_x = torch.cat([logits[:, part].log_softmax(-1) for part in parts], dim=-1)
    ours = losses.dirichlet_loss(log_x, counts, [2, 3])
    torchs = -sum(Dirichlet(counts[:, part] + 1).log_prob(log_x[:, part].exp()) for part in parts)
    torch.testing.assert_close(ours, torchs)
    # Through a softmax, equation 8 is n x − (α − 1).
    by_hand = torch.cat(
        [counts[:, p].sum(-1, keepdim=True) * log_x[:, p].exp() - counts[:, p] for p in parts], -1
    )
    for loss in (ours, torchs, losses.cross_entropy(log_x, counts)):
        torch.testing.assert_close(torch.autograd.grad(loss.sum(), logits, retain_graph=True)[0], by_hand)


def test_the_gaussian_loss_is_torchs():
    mean, target, deviation = torch.rand(3, 4, 2, generator=torch.Generator().manual_seed(0)) + 0.1
    expected = -Normal(mean, deviation).log_prob(target).sum(-1)
    torch.testing.assert_close(losses.gaussian_loss(mean, deviation, target), expected)


@pytest.mark.parametrize("targets", ["replay", "reference"])
def test_padding_changes_no_loss_and_no_gradient(targets):
    agent = PredictiveA2C("MlpLstmPolicy", Noise(spaces.Discrete(3)), targets=targets, seed=0, **TINY).learn(
        100
    )
    histories = agent.learner.store.histories
    assert len({len(history.rewards) for history in histories}) > 2
    padded = step_losses(agent, histories)
    alone = torch.cat([step_losses(agent, [history]) for history in histories])
    torch.testing.assert_close(padded, alone)
    parameters = list(agent.policy.dynamics.parameters())
    gradients = [torch.autograd.grad(each.mean(), parameters) for each in (padded, alone)]
    torch.testing.assert_close(*gradients)


def test_reference_targets_have_the_gradient_of_the_samples_that_they_sum_up():
    env = Noise(spaces.Discrete(2), spaces.Discrete(2), ending=0.5)
    agent = PredictiveA2C("MlpLstmPolicy", env, targets="reference", seed=0, **TINY).learn(400)
    histories = agent.learner.store.histories
    assert agent.learner.reference.statistics(joined(histories)).count.max() > 20
    summed_up = step_losses(agent, histories).mean()
    agent.policy.o_model.reference = agent.policy.r_model.reference = None
    sampled = step_losses(agent, histories).mean()
    parameters = list(agent.policy.dynamics.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(each, parameters) for each in (summed_up, sampled)))
