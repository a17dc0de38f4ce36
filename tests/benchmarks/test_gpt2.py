"""The example, offline, on a tiny random model."""

import math
import re

import numpy as np
import pytest

import gemmkit
import gpt2

WIDTH, HEADS, LAYERS, WORDS, CONTEXT = 48, 3, 2, 128, 320


class Letters:
    """A tokenizer with one token per ASCII character."""

    def encode(self, text):
        return type("Encoding", (), {"ids": list(text.encode("ascii"))})

    def decode(self, tokens):
        return bytes(tokens).decode("ascii")


@pytest.fixture(scope="module")
def checkpoint():
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    weights = {"ln_f": (WIDTH,)}
    for i in range(LAYERS):
        weights |= {f"h.{i}.ln_1": (WIDTH,), f"h.{i}.ln_2": (WIDTH,)}
        weights |= {f"h.{i}.attn.c_attn": (WIDTH, 3 * WIDTH), f"h.{i}.attn.c_proj": (WIDTH, WIDTH)}
        weights |= {f"h.{i}.mlp.c_fc": (WIDTH, 4 * WIDTH), f"h.{i}.mlp.c_proj": (4 * WIDTH, WIDTH)}
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(5)
    tensors = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return gpt2.Checkpoint(tensors, LAYERS, HEADS, 1e-5)


@pytest.fixture
def run(checkpoint, monkeypatch, capsys):
    monkeypatch.setattr(gpt2, "load", lambda model: (checkpoint, Letters()))
    monkeypatch.setattr(gpt2.time, "sleep", lambda seconds: None)

    def run(*flags):
        return gpt2.main(["--tokens", "5", "--rounds", "1", *flags]), capsys.readouterr().out

    return run


def textbook_logits(checkpoint, text):
    """One text in float64, with no cache, no padding and NumPy's own sums."""
    t = {name: tensor.astype(np.float64) for name, tensor in checkpoint.tensors.items()}

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + checkpoint.epsilon)
        return x * t[f"{name}.weight"] + t[f"{name}.bias"]

    def dense(x, name):
        return x @ t[f"{name}.weight"] + t[f"{name}.bias"]

    x = t["wte.weight"][text] + t["wpe.weight"][: len(text)]
    for i in range(LAYERS):
        parts = np.hsplit(dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn"), 3 * HEADS)
        heads = []
        for q, k, v in (parts[head::HEADS] for head in range(HEADS)):
            weights = np.tril(np.exp(q @ k.T / math.sqrt(WIDTH / HEADS)))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        x = x + dense(np.hstack(heads), f"h.{i}.attn.c_proj")
        y = dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        y = y / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
        x = x + dense(y, f"h.{i}.mlp.c_proj")
    return norm(x, "ln_f") @ t["wte.weight"].T


@pytest.mark.parametrize("make", [gpt2.on_gemmkit, gpt2.on_numpy])
def test_cached_padded_decoding_is_the_textbook_model(checkpoint, make):
    prompts = [[7], [1, 2, 3, 4, 5, 6, 7, 8, 9], [90, 80, 70]]
    for prompt, logits in zip(prompts, gpt2.all_logits(make(checkpoint), prompts, 6), strict=True):
        text = prompt + logits.argmax(axis=1).tolist()[:-1]
        np.testing.assert_allclose(logits, textbook_logits(checkpoint, text)[-6:], atol=1e-4)


def test_perplexity_is_the_textbook_one_and_centering_keeps_it(checkpoint):
    text = list(b"a short text")
    chances = np.exp(textbook_logits(checkpoint, text[:-1]))
    chances = chances[np.arange(len(text) - 1), text[1:]] / chances.sum(axis=1)
    for source in (checkpoint, gpt2.centered(checkpoint, list(b"another"))):
        found = gpt2.perplexity(gpt2.on_gemmkit(source), text)
        assert found == pytest.approx(chances.prod() ** (-1 / len(chances)), rel=1e-4)


def test_every_format_agrees_with_numpy(run):
    status, out = run("--weights", "f32", "f16", "int8", "int4", "--batch=2", "--activations=f32")
    assert status == 0
    assert out.count("same tokens") == out.count("tokens/s: gemmkit") == 4
    pairs = [tuple(map(float, x)) for x in re.findall(r"perplexity: (\S+) \(float32: (\S+)\)", out)]
    exact, half, eight, four = (abs(ours / theirs - 1) for ours, theirs in pairs)
    assert max(exact, half) < 1e-3 and eight < 0.02 and 1e-4 < four < 0.2


@pytest.mark.parametrize("weights", ["f32", "f16", "int8", "int4"])
def test_strict_logits_ignore_the_batch_and_the_threads(run, weights):
    long = "pad " * 70  # Past one chunk of the strict sum.
    status, out = run("--strict", "--weights", weights, "--prompt", "Hi", "--prompt", long)
    assert status == 0
    assert f"each prompt alone: 0 of {2 * 5 * WORDS} logits change bits" in out


@pytest.mark.parametrize(("weights", "factor"), [("f32", 1.01), ("int4", 3)])
def test_a_wrong_product_fails_the_check(run, monkeypatch, weights, factor):
    monkeypatch.setattr(gemmkit, "matmul", lambda a, b: a @ b * np.float32(factor))
    status, out = run("--weights", weights)
    assert status == 1 and "FAILED" in out


def test_a_product_that_depends_on_the_batch_fails_the_strict_check(run, monkeypatch):
    monkeypatch.setattr(
        gemmkit, "matmul", lambda a, b: a @ b * np.float32(1 + 2e-7 * (len(a) == 2))
    )
    status, out = run("--strict", "--batch", "2")
    assert status == 1 and "same tokens" in out and "alone: 0 of" not in out


@pytest.mark.parametrize("flags", [["--prompt", ""], ["--tokens", str(CONTEXT)]])
def test_a_prompt_that_does_not_fit_is_refused(run, flags):
    with pytest.raises(SystemExit, match=f"{CONTEXT} tokens"):
        run(*flags)
