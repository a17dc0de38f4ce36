"""Sentence embeddings with all-MiniLM-L6-v2 on gemmkit, checked and timed beside ONNX Runtime.

    pip install ".[models]"
    python examples/encoder.py
    python examples/encoder.py --strict     # no embedding moves with the batch or its padding

The first run downloads the model twice, for 180 MB. The exit status is 1 if a check fails.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmkit
import hub
from stopwatch import check, compare

Array = NDArray[Any]

MODEL, ONNX_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-5
BATCHES = ((1, 16), (32, 32), (8, 256))
SENTENCES = (
    "How do I multiply two matrices quickly?",
    "The ferry left an hour late because of the storm.",
    "Blocking for the cache makes a matrix product fast.",
    "Bees need flowers.",
)


class Encoder:
    """BERT. A dense layer is one call, with its bias, its activation and its residual."""

    def __init__(self, config: dict[str, Any], tensors: dict[str, Array]) -> None:
        self.heads, self.epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self.words = tensors["embeddings.word_embeddings.weight"]
        self.places = (
            tensors["embeddings.position_embeddings.weight"]
            + tensors["embeddings.token_type_embeddings.weight"][0]
        )
        self.width = self.words.shape[1]
        self.wide = len(tensors["encoder.layer.0.intermediate.dense.bias"])
        self.average = np.full((self.width, 1), 1 / self.width, np.float32)

        def pair(*names: str) -> list[Array]:
            return [
                np.concatenate([tensors[f"{name}.{part}"] for name in names])
                for part in ("weight", "bias")
            ]

        def dense(*names: str) -> Callable[..., Array]:
            weight, bias = pair(*names)
            packed = gemmkit.pack_rhs(weight.T)
            return lambda x, out, **steps: gemmkit.gemm_fused(x, packed, out, bias=bias, **steps)

        self.first_norm = pair("embeddings.LayerNorm")
        self.blocks = [
            (
                dense(*(f"{at}.attention.self.{name}" for name in ("query", "key", "value"))),
                dense(f"{at}.attention.output.dense"),
                pair(f"{at}.attention.output.LayerNorm"),
                dense(f"{at}.intermediate.dense"),
                dense(f"{at}.output.dense"),
                pair(f"{at}.output.LayerNorm"),
            )
            for at in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"]))
        ]

    def normalize(self, x: Array, gain: Array, shift: Array) -> Array:
        """In place. The sums are products, so that strict mode fixes their order too."""
        x -= gemmkit.matmul(x, self.average)
        squares = gemmkit.matmul(x[:, None], x[:, :, None])[:, 0]
        x *= 1 / np.sqrt(squares / self.width + self.epsilon)
        x *= gain
        x += shift
        return x

    def __call__(self, tokens: Array, is_token: Array) -> Array:
        """The last hidden state of each token; both arguments have a row for each sentence."""
        batch, length = tokens.shape
        mask = None if is_token.all() else is_token[:, None, None]
        x = (self.words[tokens] + self.places[:length]).reshape(-1, self.width)
        x = self.normalize(x, *self.first_norm)
        # All layers share these, since the system clears every page of a new array.
        widths = 3 * self.width, self.width, self.width, self.wide
        qkv, mixed, merged, wide = (np.empty((len(x), width), np.float32) for width in widths)
        q, k, v = qkv.reshape(batch, length, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        by_head = mixed.reshape(batch, length, self.heads, -1).swapaxes(1, 2)
        for project, merge, norm_1, expand, contract, norm_2 in self.blocks:
            project(x, qkv)
            gemmkit.attention(q, k, v, by_head, mask=mask)
            self.normalize(merge(mixed, merged, residual=x), *norm_1)
            expand(merged, wide, activation="gelu")
            self.normalize(contract(wide, x, residual=merged), *norm_2)
        return x.reshape(batch, length, -1)


def on_onnx_runtime() -> Callable[[Array, Array], Array]:
    try:
        import onnxruntime
    except ImportError as error:
        sys.exit(f"{error}. {hub.ADVICE}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = gemmkit.get_num_threads()
    session = onnxruntime.InferenceSession(hub.fetch(ONNX_MODEL, "onnx/model.onnx"), options)

    def encode(tokens: Array, is_token: Array) -> Array:
        inputs = {
            "input_ids": tokens,
            "attention_mask": is_token.astype(np.int64),
            "token_type_ids": np.zeros_like(tokens),
        }
        hidden: Array = session.run(None, inputs)[0]
        return hidden

    return encode


def embed(encode: Callable[[Array, Array], Array], texts: Sequence[Sequence[int]]) -> Array:
    """The mean of each text's states, at unit length."""
    longest = max(map(len, texts))
    tokens = np.array([[*text, *[0] * (longest - len(text))] for text in texts], np.int64)
    is_token = np.arange(longest) < np.array([len(text) for text in texts])[:, None]
    sums = gemmkit.matmul(is_token[:, None].astype(np.float32), encode(tokens, is_token))
    unit: Array = (sums / np.sqrt(gemmkit.matmul(sums, sums.mT)))[:, 0]
    return unit


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--strict", action="store_true", help="use strict mode, and check it")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs on each library")
    args = parser.parse_args(argv)
    config, tensors, tokenizer = hub.load(MODEL)
    ours, theirs = Encoder(config, tensors), on_onnx_runtime()
    # The tokenizer pads with zeros.
    texts = [[i for i in tokenizer.encode(sentence).ids if i] for sentence in SENTENCES]

    with gemmkit.strict(args.strict):
        found = embed(ours, texts)
        for sentence, likeness in zip(SENTENCES, gemmkit.matmul(found, found[0]), strict=True):
            print(f"{likeness:5.2f}  {sentence}")
        gap = np.abs(found - embed(theirs, texts)).max()
        if args.strict:
            alone = np.concatenate([embed(ours, [text]) for text in texts])
            check(np.array_equal(alone, found), "each sentence has the same bits alone")
        for batch, length in BATCHES:
            texts = np.resize(np.concatenate(texts), (batch, length)).tolist()
            jobs = [partial(embed, encode, texts) for encode in (theirs, ours)]
            title, calls = f"{batch} x {length} tokens", 1 + 1000 // (batch * length)
            expected, found = compare(title, jobs[0], jobs[1], args.rounds, "ONNX Runtime", calls)
            gap = max(gap, np.abs(found - expected).max())
    check(gap <= TOLERANCE, f"the embeddings differ by {gap:.1e}, within {TOLERANCE:.0e}")


if __name__ == "__main__":
    main()
