"""Whole models inside invariant(), with packed weights and without."""

import contextlib

import pytest
import torch
from small_models import MODELS, WIDTH, Decoder, model_and_batch
from torch import nn
from torch.autograd import forward_ad

from gemmkit.torch import invariant, pack_linears

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
TOLERANCES = dict(zip(DTYPES, (1e-4, 1e-10, 2e-2, 0.15), strict=True))
NEAR = {"atol": 1e-4, "rtol": 1e-4}

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(nested tensors|is deprecated|performance drop)", "ignore::torch.jit.TracerWarning"
)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_no_value_changes_with_the_batch_or_the_threads(name, dtype):
    if (name, dtype) == ("grouped experts", torch.float64):
        pytest.skip("PyTorch lacks this type")
    model, x = model_and_batch(name, dtype)
    with torch.inference_mode():
        usual = model(x)
        with invariant():
            together = model(x)
            few = model(x[3:6])
            torch.set_num_threads(1)
            alone = model(x[4:5])
    assert torch.equal(together[3:6], few) and torch.equal(together[4:5], alone)
    assert together.stride() == usual.stride()
    errors = (together - usual).abs().flatten().float()
    assert errors.quantile(0.95) < TOLERANCES[dtype]  # A router may choose another expert.
    with invariant():
        assert torch.equal(model(x), together)  # With gradients on, the layers take other paths.
        with torch.no_grad():
            assert torch.equal(pack_linears(model)(x), together)


@pytest.mark.parametrize("name", MODELS)
def test_quantised_models_do_not_change_with_the_batch_either(name):
    model, x = model_and_batch(name)
    pack_linears(model, bits=4, group=16, activations="int8")
    with torch.inference_mode(), invariant():
        assert torch.equal(model(x)[4:5], model(x[4:5]))


@pytest.mark.parametrize("is_fused", [True, False])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_value_changes_with_padding_on_either_side(is_fused, dtype):
    model, tokens = Decoder(is_fused).to(dtype), torch.randint(1, 99, (1, 290))
    batch = torch.cat([nn.functional.pad(tokens, (n, 13 - n)) for n in (0, 6, 13)])
    with torch.inference_mode(), invariant():
        alone, together = model(tokens)[0], model(batch)
    assert all(
        torch.equal(row[n : n + 290], alone) for n, row in zip((0, 6, 13), together, strict=True)
    )


@pytest.mark.parametrize("left", [0, 3])
def test_pytorchs_encoder_keeps_its_bits_and_its_results_under_padding(left):
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 301, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(3, 12, WIDTH)
    is_padding = torch.zeros(3, 12, dtype=torch.bool)
    is_padding[1, :left] = is_padding[1, 8:] = True  # On the right alone, it nests the tensors.
    with torch.inference_mode():
        usual = model(x, src_key_padding_mask=is_padding)
        with invariant():
            together, alone = model(x, src_key_padding_mask=is_padding), model(x[1:2, left:8])
    assert torch.equal(together[1:2, left:8], alone)
    torch.testing.assert_close(together, usual, **NEAR)


def test_a_packed_sequence_has_the_bits_of_each_sequence_alone():
    model, sequences = nn.LSTM(5, 33, bidirectional=True), [torch.randn(n, 5) for n in (7, 4, 4)]
    with torch.no_grad(), invariant():
        together = nn.utils.rnn.unpack_sequence(model(nn.utils.rnn.pack_sequence(sequences))[0])
        assert all(torch.equal(y, model(x)[0]) for x, y in zip(sequences, together, strict=True))


@pytest.fixture(params=["invariant", "packed", "both"])
def on_gemmkit(request):
    """Takes a model, and returns the block to run it in."""

    def prepare(model):
        if request.param != "invariant":
            pack_linears(model)
        return contextlib.nullcontext() if request.param == "packed" else invariant()

    return prepare


@pytest.mark.parametrize("name", MODELS)
def test_gradients_are_right_inside_the_block_and_after_it(name, on_gemmkit):
    model, x = model_and_batch(name, count=3)
    weights = list(model.parameters())
    want = torch.autograd.grad(model(x).sin().mean(), weights)
    with on_gemmkit(model):
        loss = model(x).sin().mean()
        inside = torch.autograd.grad(loss, weights, retain_graph=True)
    torch.testing.assert_close(inside, want, atol=1e-6, rtol=1e-3)
    torch.testing.assert_close(torch.autograd.grad(loss, weights), want, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("name", ["self-attention", "gru", "convolutional"])
def test_tangents_are_right(name, on_gemmkit):
    model, x = model_and_batch(name, count=3)
    tangent = torch.randn_like(x)
    want = torch.func.jvp(model, (x,), (tangent,))[1]
    with on_gemmkit(model):
        torch.testing.assert_close(torch.func.jvp(model, (x,), (tangent,))[1], want, **NEAR)
        with forward_ad.dual_level():
            got = forward_ad.unpack_dual(model(forward_ad.make_dual(x, tangent))).tangent
    torch.testing.assert_close(got, want, **NEAR)


TRANSFORMS = {
    "vmap": lambda model, x: lambda y: torch.vmap(model)(y[:, None])[:, 0],
    "trace": lambda model, x: torch.jit.trace(model, x),
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
    "compile": lambda model, x: torch.compile(model, backend="aot_eager", fullgraph=True),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", ["decoder", "convolutional"])
def test_a_transformed_model_computes_the_model(name, transform, on_gemmkit):
    torch.compiler.reset()
    model, batch = model_and_batch(name, count=6)
    example, x = batch.chunk(2)
    with torch.no_grad():
        want = model(x)
        with on_gemmkit(model):
            transformed = TRANSFORMS[transform](model, example)
            torch.testing.assert_close(transformed(x), want, **NEAR)
        torch.testing.assert_close(transformed(x), want, **NEAR)


@pytest.mark.parametrize("transform", ["trace", "export", "compile"])
def test_a_model_transformed_earlier_is_invariant_too(transform):
    model, x = model_and_batch("decoder")
    with torch.no_grad():
        transformed = TRANSFORMS[transform](model, x)
        transformed(x)
        with invariant():
            assert torch.equal(transformed(x)[:1], model(x[:1]))


def test_autocast_is_invariant():
    model, x = model_and_batch("transformer")
    with torch.no_grad(), torch.autocast("cpu"), invariant():
        assert torch.equal(model(x)[:1], model(x[:1]))
