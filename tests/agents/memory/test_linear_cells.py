"""`linear_scan`, and the cells that run a whole sequence at once, against their equations."""

import pytest
import torch

from agents.memory import LRU, MinGRU, linear_scan
from agents.memory.delta import delta_rule
from agents.memory.lru_arrays import lru_step, step_weights
from agents.memory.scan import stepped_scan


def closed_form(a, b, h0):
    products = a.expand_as(b).cumprod(0)
    return products * (h0 + (b / products).cumsum(0))


@pytest.mark.parametrize("scan", [linear_scan, stepped_scan])
@pytest.mark.parametrize("a_dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize(
    ("a", "b", "h0"),
    [
        ((5, 3, 4), (5, 3, 4), (3, 4)),
        ((4,), (5, 3, 4), (4,)),
        ((5, 3, 1, 1), (5, 3, 2, 4), (3, 2, 4)),
        ((), (1, 3, 4), (3, 4)),
    ],
)
def test_the_scan_and_its_gradients_are_those_of_the_closed_form(scan, a_dtype, a, b, h0):
    torch.manual_seed(0)
    given = [(0.5 + torch.rand(a, dtype=a_dtype)), torch.randn(b), torch.randn(h0)]
    given = [each.requires_grad_() for each in given]
    found, expected = scan(*given), closed_form(*given)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(found)
    gradients = (torch.autograd.grad((h * weights).abs().sum(), given) for h in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_decay_of_zero_forgets_and_a_negative_one_flips():
    a = torch.tensor([-1.0, 0, -1]).view(3, 1, 1)
    assert linear_scan(a, torch.ones(3, 1, 1), torch.full((1, 1), 5.0)).flatten().tolist() == [-4, 1, 0]


@pytest.mark.parametrize("shapes", [[(3, 5, 4), (5, 3, 4), (3, 4)], [(4,), (5, 3, 4), (5, 3, 4)]])
def test_wrong_shapes_are_refused(shapes):
    with pytest.raises(ValueError, match=r"should be \[T, n, size\]"):
        linear_scan(*map(torch.ones, shapes))


@pytest.mark.parametrize("size", [5, 20])
def test_the_lrus_compiled_step_is_torchs(size):
    torch.manual_seed(0)
    cell, x, state = LRU(3, size), torch.randn(4, 3), torch.randn(4, 1, size, 2)
    for parameter in cell.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    found = lru_step(step_weights(cell.weights()), x.numpy(), state.numpy())
    torch.testing.assert_close([*map(torch.from_numpy, found)], [*cell.step(x, state)], atol=2e-4, rtol=1e-3)
    assert cell.is_compiled()
    cell.embedding[0].register_forward_hook(lambda *_: None)
    assert not cell.is_compiled()


def test_the_min_gru_follows_its_equation():
    cell, xs, h = MinGRU(3, 4), torch.randn(6, 2, 3), torch.zeros(2, 4)
    for gate, proposal in (row.chunk(2, dim=1) for row in cell.layers[0](cell.embedding(xs))):
        h = (1 - gate.sigmoid()) * h + gate.sigmoid() * proposal
    torch.testing.assert_close(cell.unroll(xs, cell.initial_state(2))[0][-1], h)


@pytest.mark.parametrize("length", [1, 9])
def test_the_delta_rule_follows_its_equation(length):
    (q, k, v), (alpha, beta) = torch.randn(3, length, 4).double(), torch.rand(2, length, 1).double()
    k, start = k / k.norm(dim=1, keepdim=True), torch.randn(4, 4).double()
    matrix, reads = start, []
    for t in range(length):
        matrix = alpha[t] * matrix + beta[t] * torch.outer(v[t] - alpha[t] * matrix @ k[t], k[t])
        reads.append(matrix @ q[t])
    torch.testing.assert_close(delta_rule(start, q, k, v, alpha.log(), beta), (torch.stack(reads), matrix))
