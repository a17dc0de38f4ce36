"""Greedy decoding with distilgpt2 in plain NumPy, with every product on gemmkit.

    pip install ".[gpt2]"
    python examples/gpt2.py                        # tokens per second beside NumPy
    python examples/gpt2.py --weights f16 int4     # smaller weights: faster, at some perplexity
    python examples/gpt2.py --strict --batch 8     # no logit moves with the batch or the threads

The first run downloads the model (350 MB). The exit status is 1 if a check fails.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmkit
import hub

Array = NDArray[Any]
Prompts = Sequence[Sequence[int]]

MODEL = "distilbert/distilgpt2"
LOGIT_TOLERANCE, ACTIVATION_TOLERANCE = 1e-3, 0.1
QUANTIZED = {"int8": (8, 64), "int4": (4, 32)}  # Bits and group.
PROMPTS = (
    "The fastest way to multiply two matrices is",
    "When the ferry finally reached the island, the passengers",
    "My grandmother kept bees, and",
    "The committee met on Tuesday to discuss the new bridge over the river, but",
    "To bake a good loaf of bread you need",
    "Astronomers have found",
    "It had rained for three weeks when the mayor announced that",
    "The first rule of chess is",
)
PERPLEXITY_TEXT = (
    "The old mill stands at the edge of the village, where the river bends toward the sea. For "
    "more than a hundred years it ground wheat for every farm in the valley. When the last miller "
    "retired, nobody wanted to take over the business, and the building stood empty for a long "
    "time. Then a young couple from the city bought it and began to repair the roof. They knew "
    "very little about machines, but they asked their neighbors for help and worked through two "
    "cold winters. Today the wheel turns again. On Saturday mornings people come from miles "
    "around to buy flour and fresh bread, and the children stand on the bridge to watch the water."
)


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Array]
    layers: int
    heads: int
    epsilon: float


class NumpyLinear:
    """A dense layer as one writes it in NumPy, in place wherever that is possible."""

    def __init__(self, weight: Array, bias: Array | None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, x: Array, gelu: bool = False, residual: Array | None = None) -> Array:
        y: Array = x @ self.weight
        if self.bias is not None:
            y += self.bias
        if gelu:
            gate = y * y
            gate *= 0.044715 * math.sqrt(2 / math.pi)
            gate += math.sqrt(2 / math.pi)
            gate *= y
            np.tanh(gate, out=gate)
            gate += 1
            y *= gate
            y *= 0.5
        if residual is not None:
            y += residual
        return y


class FusedLinear:
    """The same layer as one gemmkit call, on weights that are packed once."""

    def __init__(self, weight: Array, bias: Array | None, weights: str, activations: str) -> None:
        self.weight, self.bias = pack(weight, weights, activations), bias

    def __call__(self, x: Array, gelu: bool = False, residual: Array | None = None) -> Array:
        activation = "gelu_tanh" if gelu else None
        y: Array = gemmkit.gemm_fused(
            x, self.weight, bias=self.bias, activation=activation, residual=residual
        )
        return y


def pack(weight: Array, weights: str, activations: str = "f32") -> Any:
    if weights in QUANTIZED:
        bits, group = QUANTIZED[weights]
        kind: Any = "int8" if activations == "int8" else None
        return gemmkit.quantize(weight, bits=bits, group=group, activations=kind)
    return gemmkit.pack_rhs(weight.astype(np.float16) if weights == "f16" else weight)


def rounded(weight: Array, weights: str) -> Array:
    """The float32 values that `pack` really stores."""
    if weights == "f32":
        return weight
    if weights == "f16":
        return weight.astype(np.float16).astype(np.float32)
    return np.asarray(pack(weight, weights).dequantize())


def numpy_attention(queries: Array, keys: Array, values: Array, *, mask: Array) -> Array:
    scores = queries @ keys.mT
    scores *= queries.shape[-1] ** -0.5
    scores += mask
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(scores, out=scores)
    mixed: Array = scores @ values
    mixed /= scores.sum(axis=-1, keepdims=True)
    return mixed


class Model:
    """GPT-2 with a KV cache, over any `matmul`, attention and dense layer.

    The sums of layer norm are products with a constant column, so that strict mode fixes them too.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        matmul: Callable[[Array, Array], Any],
        attend: Callable[..., Array],
        linear: Callable[[Array, Array | None], NumpyLinear | FusedLinear],
    ) -> None:
        tensors = checkpoint.tensors
        self.matmul, self.heads, self.epsilon = matmul, checkpoint.heads, checkpoint.epsilon
        self.words, self.places = tensors["wte.weight"], tensors["wpe.weight"]
        self.width = self.words.shape[1]
        self.average = np.full((self.width, 1), 1 / self.width, np.float32)
        self.attend = attend

        def pair(name: str) -> tuple[Array, Array]:
            return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

        self.blocks = [
            (
                pair(f"h.{i}.ln_1"),
                linear(*pair(f"h.{i}.attn.c_attn")),
                linear(*pair(f"h.{i}.attn.c_proj")),
                pair(f"h.{i}.ln_2"),
                linear(*pair(f"h.{i}.mlp.c_fc")),
                linear(*pair(f"h.{i}.mlp.c_proj")),
            )
            for i in range(checkpoint.layers)
        ]
        self.final_norm = pair("ln_f")
        self.head = linear(self.words.T, tensors.get("head.bias"))

    def normalize(self, x: Array, gain: Array, shift: Array) -> Array:
        y: Array = x - self.matmul(x, self.average)
        y /= np.sqrt(self.matmul(y * y, self.average) + self.epsilon)
        y *= gain
        y += shift
        return y

    def new_cache(self, batch: int, length: int) -> Array:
        """Indexed by layer, key or value, prompt, head, position and feature."""
        shape = (len(self.blocks), 2, batch, self.heads, length, self.width // self.heads)
        return np.zeros(shape, np.float32)

    def forward(self, tokens: Array, positions: Array, cache: Array) -> Array:
        """The last hidden state of each token; all three begin with axes for prompt and step."""
        batch, steps = tokens.shape
        span = int(positions.max()) + 1
        future = np.arange(span) > positions[:, None, :, None]
        mask = np.where(future, np.float32(-np.inf), np.float32(0))
        rows = np.arange(batch)[:, None]
        slots = cache.transpose(0, 2, 4, 1, 3, 5)
        keys, values = cache[:, 0, :, :, :span], cache[:, 1, :, :, :span]

        x: Array = (self.words[tokens] + self.places[positions]).reshape(-1, self.width)
        for i, (norm_1, project, merge, norm_2, expand, contract) in enumerate(self.blocks):
            qkv = project(self.normalize(x, *norm_1)).reshape(batch, steps, 3, self.heads, -1)
            slots[i, rows, positions] = qkv[:, :, 1:]
            mixed = self.attend(qkv[:, :, 0].swapaxes(1, 2), keys[i], values[i], mask=mask)
            x = merge(mixed.swapaxes(1, 2).reshape(-1, self.width), residual=x)
            x = contract(expand(self.normalize(x, *norm_2), gelu=True), residual=x)
        return x.reshape(batch, steps, -1)

    def read(self, text: Sequence[int]) -> Array:
        """The last hidden state of each token of one text."""
        positions = np.arange(len(text))[None]
        hidden: Array = self.forward(np.array([text]), positions, self.new_cache(1, len(text)))[0]
        return hidden

    def logits(self, hidden: Array) -> Array:
        return self.head(self.normalize(hidden, *self.final_norm))

    def decode(self, prompts: Prompts, count: int) -> Iterator[Array]:
        """Yield `count` times the logits of the next token, one row per prompt."""
        lengths = np.array([len(prompt) for prompt in prompts])
        longest = int(lengths.max())
        # Padding goes on the right, where the causal mask hides it until it is overwritten.
        tokens = np.array([[*prompt, *[0] * (longest - len(prompt))] for prompt in prompts])
        cache = self.new_cache(len(prompts), longest + count)
        hidden = self.forward(tokens, np.broadcast_to(np.arange(longest), tokens.shape), cache)
        logits = self.logits(hidden[np.arange(len(prompts)), lengths - 1])
        yield logits
        for step in range(count - 1):
            hidden = self.forward(logits.argmax(axis=1)[:, None], lengths[:, None] + step, cache)
            logits = self.logits(hidden[:, 0])
            yield logits


def on_numpy(checkpoint: Checkpoint, weights: str = "f32") -> Model:
    """The model in float32 on NumPy, with its weights rounded as the given format would."""

    def linear(weight: Array, bias: Array | None) -> NumpyLinear:
        return NumpyLinear(rounded(weight, weights), bias)

    return Model(checkpoint, np.matmul, numpy_attention, linear)


def on_gemmkit(checkpoint: Checkpoint, weights: str = "f32", activations: str = "f32") -> Model:
    linear = partial(FusedLinear, weights=weights, activations=activations)
    return Model(checkpoint, gemmkit.matmul, gemmkit.attention, linear)


def centered(checkpoint: Checkpoint, text: Sequence[int]) -> Checkpoint:
    """The same function, with the mean input of the last layer on `text` moved into a bias.

    A few of those inputs are nearly constant and a thousand times the size of the rest. They would
    magnify the rounding of their weights: at 4 bits, to several times the perplexity.
    """
    model = on_gemmkit(checkpoint)
    mean = model.normalize(model.read(text), *model.final_norm).mean(axis=0)
    moved = {"ln_f.bias": model.final_norm[1] - mean, "head.bias": model.head(mean[None])[0]}
    return replace(checkpoint, tensors=checkpoint.tensors | moved)


def all_logits(model: Model, prompts: Prompts, count: int) -> Array:
    """Indexed by prompt, step and word."""
    return np.stack(list(model.decode(prompts, count)), axis=1)


def perplexity(model: Model, text: Sequence[int]) -> float:
    logits = model.logits(model.read(text[:-1]))
    logits -= logits.max(axis=1, keepdims=True)
    surprise = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), text[1:]]
    return math.exp(surprise.mean())


def tokens_per_second(
    models: Sequence[Model], prompts: Prompts, count: int, rounds: int
) -> list[float]:
    """Each model's median over rounds in which they take turns. Reading the prompt is not timed."""
    rates: list[list[float]] = [[] for _ in models]
    for _ in range(rounds):
        for model, model_rates in zip(models, rates, strict=True):
            time.sleep(0.25)  # OpenBLAS's idle threads spin for a while, and would take a core.
            steps = model.decode(prompts, count)
            next(steps)
            start = time.perf_counter()
            timed = sum(len(logits) for logits in steps)
            model_rates.append(timed / (time.perf_counter() - start))
    return [statistics.median(model_rates) for model_rates in rates]


def agrees_with_numpy(logits: Array, expected: Array) -> bool:
    same_tokens = np.array_equal(logits.argmax(axis=2), expected.argmax(axis=2))
    gap = float(np.abs(logits - expected).max())
    print(
        f"  against NumPy on the same weights: {'same' if same_tokens else 'DIFFERENT'} tokens, "
        f"logits within {gap:.1e} (allowed {LOGIT_TOLERANCE:.0e})"
    )
    return same_tokens and gap <= LOGIT_TOLERANCE


def stays_near(logits: Array, expected: Array) -> bool:
    """For int8 activations, whose rounding may change a token: so only the first step counts."""
    ours, theirs = (x[:, 0] - x[:, 0].mean(axis=1, keepdims=True) for x in (logits, expected))
    gap = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    print(
        f"  against NumPy on the same weights: the first logits move by {gap:.1%} of their spread "
        f"(allowed {ACTIVATION_TOLERANCE:.0%})"
    )
    return gap <= ACTIVATION_TOLERANCE


def is_reproducible(model: Model, prompts: Prompts, logits: Array) -> bool:
    """Whether the batch's `logits` come again for each prompt alone, and on other thread counts."""
    count, threads = logits.shape[1], gemmkit.get_num_threads()
    reruns = {"each prompt alone": np.concatenate([all_logits(model, [p], count) for p in prompts])}
    for other in sorted({1, 2, threads + 1} - {threads}):
        gemmkit.set_num_threads(other)
        reruns[f"{other} thread(s), not {threads}"] = all_logits(model, prompts, count)
    gemmkit.set_num_threads(threads)
    changes = 0
    for name, rerun in reruns.items():
        changed = int(np.count_nonzero(rerun.view(np.uint32) != logits.view(np.uint32)))
        print(f"  {name}: {changed} of {logits.size} logits change bits")
        changes += changed
    return changes == 0


def load(model: str) -> tuple[Checkpoint, Any]:
    """The weights and the tokenizer of a GPT-2, from a folder or from the Hugging Face hub."""
    config, stored, tokenizer = hub.load(model)
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in stored.items()}
    layers, heads, epsilon = config["n_layer"], config["n_head"], config["layer_norm_epsilon"]
    return Checkpoint(tensors, layers, heads, epsilon), tokenizer


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    formats = ["f32", "f16", "int8", "int4"]
    parser.add_argument("--weights", nargs="+", choices=formats, default=["f32"])
    about = "of int8 and int4 weights; default: int8"
    parser.add_argument("--activations", choices=["int8", "f32"], default="int8", help=about)
    parser.add_argument("--batch", type=int, default=1, help="prompts decoded together")
    parser.add_argument("--strict", action="store_true", help="use strict mode, and check it")
    parser.add_argument("--prompt", action="append", help="your own prompt; may be repeated")
    parser.add_argument("--tokens", type=int, default=24, help="tokens to add to each prompt")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs on each library")
    parser.add_argument("--model", default=MODEL, help="a GPT-2 on the hub, or a folder")
    args = parser.parse_args(argv)
    for name, least in (("batch", 1), ("tokens", 2), ("rounds", 1)):
        if getattr(args, name) < least:
            parser.error(f"--{name} must be at least {least}, not {getattr(args, name)}")
    args.batch = max(args.batch, len(args.prompt or ()))
    return args


def demonstrate(args: argparse.Namespace) -> bool:
    checkpoint, tokenizer = load(args.model)
    texts = list(islice(cycle(args.prompt or PROMPTS), args.batch))
    prompts = [tokenizer.encode(text).ids for text in texts]
    baseline = on_numpy(checkpoint)
    context = len(baseline.places)
    if not all(0 < len(prompt) <= context - args.tokens for prompt in prompts):
        sys.exit(f"A prompt must not be empty, nor with --tokens exceed {context} tokens.")
    sample = tokenizer.encode(PERPLEXITY_TEXT).ids[:context]
    calibration = tokenizer.encode(" ".join(PROMPTS)).ids[:context]
    baseline_perplexity = perplexity(baseline, sample)

    passed = True
    for weights in args.weights:
        activations = args.activations if weights in QUANTIZED else "f32"
        print(
            f"{weights} weights, {activations} activations, batch {args.batch}, "
            f"{gemmkit.get_num_threads()} thread(s), "
            f"{gemmkit.info()['isa']}{', strict' if args.strict else ''}"
        )
        source = centered(checkpoint, calibration) if weights in QUANTIZED else checkpoint
        model = on_gemmkit(source, weights, activations)
        logits = all_logits(model, prompts, args.tokens)
        for text, tokens in zip(texts, logits.argmax(axis=2).tolist(), strict=True):
            print(f"  {text + tokenizer.decode(tokens)!r}")
        ours, theirs = tokens_per_second([model, baseline], prompts, args.tokens, args.rounds)
        print(f"  tokens/s: gemmkit {ours:.1f}, NumPy float32 {theirs:.1f}: {ours / theirs:.2f}x")
        print(f"  perplexity: {perplexity(model, sample):.2f} (float32: {baseline_perplexity:.2f})")
        expected = all_logits(on_numpy(source, weights), prompts, args.tokens)
        passed &= (stays_near if activations == "int8" else agrees_with_numpy)(logits, expected)
        if args.strict:
            passed &= is_reproducible(model, prompts, logits)
    return passed


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    with gemmkit.strict() if args.strict else nullcontext():
        passed = demonstrate(args)
    print("All checks passed." if passed else "A check FAILED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
