"""The example, offline, on a tiny random model."""

import numpy as np
import pytest

import encoder
import gemmkit

WIDTH, HEADS, WORDS = 24, 3, 50
CONFIG = {"num_attention_heads": HEADS, "layer_norm_eps": 1e-12, "num_hidden_layers": 2}
TEXTS = [[7], [1, 2, 3, 4, 5, 6, 7, 8, 9], [40, 30, 20]]


@pytest.fixture(scope="module")
def tensors():
    weights = {f"embeddings.{x}_embeddings": (WORDS, WIDTH) for x in ("word", "position")}
    weights |= {"embeddings.token_type_embeddings": (2, WIDTH), "embeddings.LayerNorm": (WIDTH,)}
    for at in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            weights[f"{at}.attention.{name}"] = (WIDTH, WIDTH)
        weights |= {f"{at}.intermediate.dense": (40, WIDTH), f"{at}.output.dense": (WIDTH, 40)}
        weights |= {f"{at}.{name}.LayerNorm": (WIDTH,) for name in ("attention.output", "output")}
    rng = np.random.default_rng(5)
    return {
        f"{name}.{part}": rng.normal(0, 0.3, size).astype(np.float32)
        for name, shape in weights.items()
        for part, size in (("weight", shape), ("bias", shape[0]))
    }


def textbook_embedding(t, text):
    """One text in float64, with no padding."""
    erf = pytest.importorskip("scipy.special").erf

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * t[f"{name}.LayerNorm.weight"] + t[f"{name}.LayerNorm.bias"]

    def dense(x, name):
        return x @ t[f"{name}.weight"].T + t[f"{name}.bias"]

    rows = {"word": text, "position": range(len(text)), "token_type": 0}
    x = sum(t[f"embeddings.{x}_embeddings.weight"].astype(float)[rows[x]] for x in rows)
    x = norm(x, "embeddings")
    for at in ("encoder.layer.0", "encoder.layer.1"):
        parts = [
            np.hsplit(dense(x, f"{at}.attention.self.{name}"), HEADS)
            for name in ("query", "key", "value")
        ]
        heads = []
        for q, k, v in zip(*parts, strict=True):
            weights = np.exp(q @ k.T / np.sqrt(WIDTH / HEADS))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        x = x + dense(np.hstack(heads), f"{at}.attention.output.dense")
        x = norm(x, f"{at}.attention.output")
        y = dense(x, f"{at}.intermediate.dense")
        x = norm(x + dense(y / 2 * (1 + erf(y / 2**0.5)), f"{at}.output.dense"), f"{at}.output")
    return x.sum(0) / np.linalg.norm(x.sum(0))


def test_a_padded_batch_gives_the_textbook_embeddings(tensors):
    expected = [textbook_embedding(tensors, text) for text in TEXTS]
    found = encoder.embed(encoder.Encoder(CONFIG, tensors), TEXTS)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_strict_embeddings_ignore_the_batch(tensors):
    model = encoder.Encoder(CONFIG, tensors)
    with gemmkit.strict():
        alone = np.concatenate([encoder.embed(model, [text]) for text in TEXTS])
        assert np.array_equal(encoder.embed(model, TEXTS), alone)
