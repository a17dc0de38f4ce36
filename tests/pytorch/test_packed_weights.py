"""pack_linears: each layer owns its packed weight, and there is no other."""

import copy
import io
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from small_models import MODELS, Decoder, model_and_batch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

import gemmkit
from gemmkit.torch import _panels, pack_linears
from gemmkit.torch._weight import PackedWeight

FIXTURES = Path(__file__).parent / "fixtures"
FORMATS = [{}, {"bits": 8}, {"bits": 4, "group": 16, "activations": "int8"}]
each_format = pytest.mark.parametrize("options", FORMATS, ids=["float", "8 bits", "4 bits"])


def bits_of(model):
    return {n: x.packing.bits for n, x in model.named_parameters() if isinstance(x, PackedWeight)}


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("name", MODELS)
def test_products_run_on_the_panels_and_never_unpack_them(name, mode, monkeypatch):
    model, x = model_and_batch(name, count=3)
    want = model(x)
    pack_linears(model)
    unpacked = []
    monkeypatch.setattr(_panels, "_unpack_into", lambda *args: unpacked.append(args))
    with mode():
        got = model(x)
    assert not unpacked
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


def test_which_weights_are_packed_and_to_how_many_bits():
    def packed(name, **options):
        return bits_of(pack_linears(model_and_batch(name)[0], bits=4, **options))

    inner = ["project.weight", *(f"feed_forward.{x}" for x in ("up", "down", "router.weight"))]
    assert packed("grouped experts") == {"embedding.weight": 8} | dict.fromkeys(inner, 4)
    assert packed("self-attention") == {"layer.in_proj_weight": 4, "layer.out_proj.weight": 4}
    assert [packed("decoder", head_bits=x)["embedding.weight"] for x in (None, 4)] == [0, 4]
    untied = nn.Sequential(nn.Embedding(11, 8), nn.Linear(8, 8), nn.Linear(8, 11))
    assert bits_of(pack_linears(untied, bits=4)) == {"1.weight": 4, "2.weight": 8}


def test_quantised_layers_multiply_by_quantised_weights():
    model, x = nn.Sequential(nn.Linear(64, 9)), torch.randn(3, 64)
    options = {"bits": 4, "group": 32, "activations": "int8"}
    weights = gemmkit.quantize(model[0].weight.T, **options)
    assert pack_linears(model, **options) is model
    assert list(model.state_dict()) == ["0.weight", "0.bias"]
    assert np.array_equal(model[0].weight.detach().numpy().T, weights.dequantize())
    want = gemmkit.gemm_fused(x, weights, bias=model[0].bias.detach())
    assert np.array_equal(model(x).detach(), want)


def test_a_refusal_changes_nothing():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    for options, message in [
        ({"bits": 5}, "bits must be 8 or 4"),
        ({"activations": "int8"}, "give bits"),
        ({"bits": 4, "head_bits": 5}, "head_bits must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            pack_linears(model, **options)
    model[1].weight.data[2, 3] = torch.nan
    with pytest.raises(ValueError, match=r"Cannot quantise 1\.weight"):
        pack_linears(model, bits=8)
    assert bits_of(model) == {}


@each_format
def test_the_float_weights_are_freed_and_the_parameter_stays_itself(options):
    layer = nn.Linear(256, 256)
    parameter, memory = weakref.ref(layer.weight), StorageWeakRef(layer.weight.untyped_storage())
    pack_linears(layer, **options)
    assert memory.expired() and layer.weight is parameter()
    assert isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
    assert layer.weight.panels.nbytes <= 256 * 256 * (options.get("bits", 32) + 2) / 8


def step(layer):
    layer.weight.grad = torch.full(layer.weight.shape, 0.5)
    torch.optim.SGD([layer.weight], lr=1, foreach=True).step()


WRITES = {
    "a slice": lambda layer: layer.weight[20:70].zero_(),
    "an element": lambda layer: layer.weight.__setitem__((1, 7), 1.0),
    "a mask": lambda layer: layer.weight.__setitem__(torch.arange(70) % 2 == 0, 0.5),
    "a view of a view": lambda layer: layer.weight.T[3:].unbind()[2].fill_(0.5),
    "a reshape": lambda layer: layer.weight.reshape(-1).chunk(3)[1].fill_(0.5),
    "data": lambda layer: layer.weight.data.mul_(4),
    "data assigned": lambda layer: setattr(layer.weight, "data", layer.weight.data + 0.5),
    "data assigned to itself": lambda layer: setattr(
        layer.weight, "data", layer.weight.data.neg_()
    ),
    "out": lambda layer: torch.add(layer.weight, 0.5, out=layer.weight),
    "a low-rank update": lambda layer: layer.weight.addmm_(torch.ones(70, 1), torch.ones(1, 24)),
    "init": lambda layer: nn.init.eye_(layer.weight),
    "state_dict": lambda layer: layer.state_dict()["weight"].add_(0.5),
    "load_state_dict": lambda layer: layer.load_state_dict({"weight": torch.ones(70, 24)}),
    "assign": lambda layer: layer.load_state_dict({"weight": torch.ones(70, 24)}, assign=True),
    "an optimiser": step,
}


@each_format
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_reaches_the_packed_weight(write, mode, options):
    with mode():
        plain, x = nn.Linear(24, 70, bias=False), torch.eye(24)
        layer = pack_linears(copy.deepcopy(plain), **options)
        WRITES[write](layer)
        WRITES[write](plain)
        tolerance = {None: 0, 8: 0.01, 4: 0.15}[options.get("bits")]
        torch.testing.assert_close(layer(x), plain(x), atol=tolerance, rtol=0)


def test_a_write_that_cannot_reach_it_raises_and_changes_nothing():
    weight = pack_linears(nn.Linear(16, 3), bits=8).weight.detach()
    before = weight.clone()
    for write in [
        lambda: weight.numpy().fill(0),
        lambda: np.asarray(weight).fill(0),
        lambda: np.from_dlpack(weight),
        lambda: weight.view(torch.int32),
        lambda: weight.t_(),
        lambda: weight.resize_(5),
        lambda: weight[0].fill_(torch.inf),
    ]:
        with pytest.raises((RuntimeError, ValueError, BufferError)):
            write()
    assert torch.equal(weight, before)


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_torchscript_cannot_save_it_but_says_so():
    x, file = torch.ones(1, 4), io.BytesIO()
    traced = torch.jit.trace(pack_linears(nn.Linear(4, 4)), x)
    with pytest.raises(RuntimeError):
        torch.jit.save(traced, file)
        torch.jit.load(io.BytesIO(file.getvalue()))(x)


def test_a_write_leaves_the_other_groups_of_a_quantised_weight_alone():
    weight = pack_linears(nn.Linear(40, 70), bits=4, group=16).weight.detach()
    want = weight.clone()
    want[5, 16:32] = weight[5, 16:32] = 0
    assert torch.equal(weight, want)


def test_backward_notices_a_write():
    layer = pack_linears(nn.Linear(4, 4))
    loss = layer(torch.ones(1, 4, requires_grad=True)).sum()
    with torch.no_grad():
        layer.weight[0] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def through_a_file(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def loaded_with(state, options):
    model = pack_linears(Decoder(), **options)
    model.load_state_dict(state)
    return model


@each_format
def test_copies_have_the_same_bits_stay_tied_and_are_independent(options):
    model, x = model_and_batch("decoder", count=2)
    want = pack_linears(model, **options)(x)
    copies = [
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        through_a_file(model, weights_only=False),
        loaded_with(model.state_dict(), options),
        loaded_with(through_a_file(model.state_dict()), options),
    ]
    for other in copies:
        assert torch.equal(other(x), want) and bits_of(other) == bits_of(model)
        assert other.unembed.weight is other.embedding.weight
        assert isinstance(other.unembed.weight, nn.Parameter)
        other.embedding.weight.data.zero_()
        assert not other(x).any()
    assert torch.equal(model(x), want)


@each_format
def test_a_plain_model_loads_its_state(options):
    layer, plain = pack_linears(nn.Linear(24, 70), **options), nn.Linear(24, 70)
    state = layer.state_dict()
    safetensors.torch.save(state)
    layer.weight.data.mul_(2)
    for stored in (state, safetensors.torch.load(safetensors.torch.save(state))):
        plain.reset_parameters()
        plain.load_state_dict(stored)
        assert type(plain.weight) is nn.Parameter and torch.equal(plain.weight, layer.weight)


@each_format
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float32], ids=str)
def test_to_keeps_the_weights_packed_and_tied(dtype, options):
    model, x = model_and_batch("decoder", count=2)
    want, formats = pack_linears(model, **options)(x), bits_of(model)  # Its graph stays alive.
    model.to("cpu", dtype)
    assert bits_of(model) == formats and model.unembed.weight is model.embedding.weight
    torch.testing.assert_close(model(x), want.to(dtype), atol=0.2, rtol=0)
    assert model.to("meta").unembed.weight.is_meta


def test_weights_that_share_memory_go_on_sharing_it():
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4)))
    model[1].weight = nn.Parameter(model[0].weight.data)
    model[3].weight = nn.Parameter(model[2].weight.data.T)
    assert list(bits_of(pack_linears(model))) == ["0.weight", "1.weight"]
    for first, second in (model[:2], model[2:]):
        first.weight.data.zero_()
        assert not second.weight.any()


def test_an_embedding_checks_its_indices():
    model = pack_linears(Decoder(), bits=8)
    with pytest.raises(IndexError, match="301 is out of range"):
        model(torch.tensor([[5, 301]]))


@pytest.mark.filterwarnings("ignore:.*LeafSpec")
def test_an_exported_graph_holds_only_the_packed_weights():
    model, x = model_and_batch("decoder", count=2)
    want = pack_linears(model, bits=4, activations="int8")(x)
    program = torch.export.export(model, (x,)).run_decompositions()
    assert "gemmkit.multiply" in str(program.graph) and "gemmkit.unpack" not in str(program.graph)
    with torch.no_grad():
        torch.testing.assert_close(program.module()(x), want, atol=0.05, rtol=0)


@pytest.mark.parametrize("name", ["packed-layer-1.pt", "packed-layer-0.1.pt"])
def test_stored_models_still_load(name):
    layer = torch.load(FIXTURES / name, weights_only=False)
    weight = (torch.arange(48.0).view(3, 16) % 15 - 7) / 4
    assert type(layer) is nn.Linear and bits_of(layer) == {"weight": 4}
    torch.testing.assert_close(layer(torch.eye(16)), weight.T + layer.bias)


def test_a_parameter_can_be_packed_by_gemmkit_itself():
    weight = nn.Parameter(torch.randn(4, 3))
    assert np.array_equal(gemmkit.pack_rhs(weight).unpack(), weight.detach())
