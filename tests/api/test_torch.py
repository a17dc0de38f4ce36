"""gemmkit.torch."""

import copy

import numpy as np
import pytest
from api_helpers import run_script

import gemmkit as gk

torch = pytest.importorskip("torch")
from gemmkit.torch import invariant, pack_linears  # noqa: E402

functional = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Block(torch.nn.Module):
    """A transformer's layer with sizes that no vector divides."""

    def __init__(self, is_eager):
        super().__init__()
        self.is_eager, self.norm = is_eager, torch.nn.LayerNorm(30)
        self.project, self.expand = torch.nn.Linear(30, 90), torch.nn.Linear(30, 301, bias=False)
        self.weight, self.bias = (torch.nn.Parameter(torch.randn(x) / 9) for x in ((301, 30), 30))

    def forward(self, x, seen):
        q, k, v = self.project(self.norm(x)).unflatten(-1, (3, 2, 15)).permute(2, 0, 3, 1, 4)
        if self.is_eager:
            scores = (q @ k.mT).masked_fill(~seen[:, None, None], -torch.inf)
            mixed = torch.einsum("bhqk,bhkd->bhqd", functional.softmax(scores, dim=-1), v)
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=seen[:, None, None])
        hidden = self.expand(x + mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(hidden) * functional.silu(hidden).tanh()
        return torch.addmm(self.bias, hidden.flatten(0, 1), self.weight).view(x.shape)


@pytest.mark.parametrize("is_eager", [False, True])
@pytest.mark.parametrize("packs", [False, True])
def test_no_value_changes_with_the_batch_the_padding_or_the_threads(is_eager, packs):
    model, batch = Block(is_eager), torch.randn(5, 40, 30)
    seen = torch.ones(5, 40, dtype=torch.bool)
    seen[2, :9] = seen[2, 26:] = False
    threads = torch.get_num_threads()
    with torch.no_grad():
        usual = model(batch, seen)
        model = pack_linears(model) if packs else model
        with invariant():
            together = model(batch, seen)
            gk.set_num_threads(1)
            alone = model(batch[2:3, 9:26], seen[2:3, 9:26])
            gk.set_num_threads(None)
    assert torch.equal(together[2:3, 9:26], alone)
    torch.testing.assert_close(together, usual, atol=1e-4, rtol=1e-4)
    assert torch.get_num_threads() == threads and not gk.get_strict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_each_product_has_gemmkits_strict_bits(dtype):
    a, b = torch.randn(2, 9, 700).to(dtype), torch.randn(2, 700, 5).to(dtype)
    expected = gk.gemm(a, b, torch.empty(2, 9, 5, dtype=dtype), strict=True)
    with invariant():
        results = [
            a @ b,
            a.bmm(b),
            torch.baddbmm(torch.zeros_like(expected), a, b),
            torch.matmul(a, b, out=torch.empty(0, dtype=dtype)),
        ]
        results.append(torch.stack([torch.mm(a[0], b[0]), functional.linear(a[1], b[1].T)]))
    assert all(torch.equal(result, expected) for result in results)


def test_gradients_and_errors_are_left_to_pytorch():
    layer, x = torch.nn.Linear(4, 3), torch.ones(2, 4)
    with invariant():
        pack_linears(layer)(x).sum().backward()
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            x @ x
        assert (x.long() @ x.long().T).dtype == torch.int64
    assert (layer.weight.grad == 2).all()


@pytest.mark.parametrize("bits", [None, 8])
def test_changed_weights_are_noticed(bits):
    layer, x = pack_linears(torch.nn.Linear(16, 3, bias=False), bits=bits), torch.ones(16)
    changes = [
        lambda: layer.weight[1, 7].add_(5),
        lambda: layer.weight.data.mul_(2),
        lambda: setattr(layer.weight, "data", torch.randn(3, 16)),
        lambda: layer.load_state_dict({"weight": torch.randn(3, 16)}),
    ]
    with torch.no_grad():
        for change in changes:
            change()
            expected = layer.weight.sum(1)
            with invariant():
                results = layer(x), copy.deepcopy(layer)(x), functional.linear(x, layer.weight)
            for result in results:
                torch.testing.assert_close(result, expected, atol=0.2, rtol=0)


def test_quantised_layers_multiply_by_quantised_weights():
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 9)), torch.randn(3, 64)
    options = {"bits": 4, "group": 32, "activations": "int8"}
    assert pack_linears(model, **options) is model and list(model.state_dict()) == [
        "0.weight",
        "0.bias",
    ]
    weights = gk.quantize(model[0].weight.T, **options)
    with torch.inference_mode():
        assert np.array_equal(model(x), gk.gemm_fused(x, weights, bias=model[0].bias.detach()))
    with pytest.raises(ValueError, match="bits must be 8 or 4"):
        pack_linears(torch.nn.ReLU(), bits=5)


def test_a_parameter_can_be_packed():
    weight = torch.nn.Parameter(torch.randn(4, 3))
    assert np.array_equal(gk.pack_rhs(weight).unpack(), weight.detach())


def test_pytorch_is_imported_only_on_demand():
    assert run_script("print('torch' in sys.modules)") == "False"
