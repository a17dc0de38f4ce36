"""Unchanged Hugging Face models inside invariant() and after pack_linears, against plain PyTorch.

It needs torch and transformers, and downloads the models.
"""

import argparse
import contextlib
import copy
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import transformers

from gemmkit._host import describe_host
from gemmkit._tuning import timing
from gemmkit._tuning.command import positive_integer
from gemmkit.torch import invariant, pack_linears

SPAN = 0.3
FOUR_BITS: dict[str, Any] = {"bits": 4, "activations": "int8"}
# The preamble of the United States Constitution and the Gettysburg Address.
TEXT = """\
    We the People of the United States, in Order to form a more perfect Union, establish Justice,
    insure domestic Tranquility, provide for the common defence, promote the general Welfare, and
    secure the Blessings of Liberty to ourselves and our Posterity, do ordain and establish this
    Constitution for the United States of America. Four score and seven years ago our fathers
    brought forth on this continent, a new nation, conceived in Liberty, and dedicated to the
    proposition that all men are created equal. Now we are engaged in a great civil war, testing
    whether that nation, or any nation so conceived and so dedicated, can long endure. We are met
    on a great battle-field of that war. We have come to dedicate a portion of that field, as a
    final resting place for those who here gave their lives that that nation might live. It is
    altogether fitting and proper that we should do this."""

Inputs = dict[str, Any]


def _text(batch: int, length: int) -> Inputs:
    return {"input_ids": torch.randint(1000, 20000, (batch, length))}


def _translation(batch: int, length: int) -> Inputs:
    return _text(batch, length) | {"decoder_input_ids": _text(batch, length)["input_ids"]}


def _speech(batch: int, length: int) -> Inputs:
    tokens = _text(batch, length)["input_ids"]
    return {"input_features": torch.randn(batch, 80, 3000), "decoder_input_ids": tokens}


def _pictures(batch: int, length: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


class Pretrained(NamedTuple):
    repository: str
    task: str
    draw: Callable[[int, int], Inputs]

    def load(self) -> Any:
        loader = getattr(transformers, f"AutoModel{self.task}")
        return loader.from_pretrained(self.repository, dtype=torch.float32).eval()


MODELS = {
    "minilm": Pretrained("sentence-transformers/all-MiniLM-L6-v2", "", _text),
    "distilgpt2": Pretrained("distilbert/distilgpt2", "ForCausalLM", _text),
    "smollm2": Pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", "ForCausalLM", _text),
    "t5": Pretrained("google-t5/t5-small", "ForSeq2SeqLM", _translation),
    "whisper": Pretrained("openai/whisper-tiny", "ForSpeechSeq2Seq", _speech),
    "vit": Pretrained("google/vit-base-patch16-224", "ForImageClassification", _pictures),
    "resnet": Pretrained("microsoft/resnet-50", "ForImageClassification", _pictures),
}


def _seconds(model: Any, inputs: Inputs, block: Callable[[], Any]) -> float:
    times: list[float] = []
    with block():
        while sum(times) < SPAN:
            start = time.perf_counter()
            model(**inputs)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def report_speed(options: argparse.Namespace) -> None:
    print(f"{'model':12}{'batch':>6}{'PyTorch':>10}{'invariant':>11}{'packed':>8}{'both':>8}")
    gains = []
    for name in options.models:
        plain = MODELS[name].load()
        packed = pack_linears(copy.deepcopy(plain))
        ways = [(x, y) for x in (plain, packed) for y in (contextlib.nullcontext, invariant)]
        for batch in options.batches or (1, 8):
            inputs = MODELS[name].draw(batch, options.length)
            plain(**inputs)
            timers = [partial(_seconds, model, inputs, block) for model, block in ways]
            usual, *others = timing.take_turns(timers, options.rounds)
            inside, alone, both = (timing.paired_ratio(usual, x) for x in others)
            gains.append(inside)
            seconds = timing.format_seconds(statistics.median(usual))
            print(f"{name:12}{batch:6}{seconds:>10}{inside:11.2f}{alone:8.2f}{both:8.2f}")
    print(f"Geomean of invariant(): {timing.geomean(gains):.2f}")


def _changes(model: Any, inputs: Inputs, batches: list[int]) -> tuple[int, int]:
    """Count the values that differ from those of the sample alone, and all that are compared."""

    def outputs(first: int, end: int) -> Any:
        return model(**{key: x[first:end] for key, x in inputs.items()})[0]

    alone = torch.cat([outputs(i, i + 1) for i in range(max(batches))])
    differs = [outputs(0, batch) != alone[:batch] for batch in batches]
    return sum(int(x.sum()) for x in differs), sum(x.numel() for x in differs)


def report_invariance(options: argparse.Namespace) -> None:
    batches = options.batches or list(range(2, 17))
    for name in options.models:
        model, inputs = MODELS[name].load(), MODELS[name].draw(max(batches), options.length)
        with invariant():
            changed, compared = _changes(model, inputs, batches)
        print(f"{name:12}{changed} of {compared} values change with the batch")


def _weight_bytes(model: Any) -> int:
    return sum(getattr(x, "panels", x).nbytes for x in model.parameters())


def report_quality(options: argparse.Namespace) -> None:
    print(f"{'model':12}{'weights':>10}{'MB':>6}{'perplexity':>12}")
    for name in (x for x in options.models if MODELS[x].task == "ForCausalLM"):
        model = MODELS[name].load()
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name].repository)
        tokens = tokenizer(" ".join(TEXT.split()), return_tensors="pt").input_ids
        for label in ("float32", "4 bits"):
            if label != "float32":
                pack_linears(model, **FOUR_BITS)
            perplexity = math.exp(model(tokens, labels=tokens).loss)
            print(f"{name:12}{label:>10}{_weight_bytes(model) / 1e6:6.0f}{perplexity:12.1f}")


REPORTS = {"speed": report_speed, "invariance": report_invariance, "quality": report_quality}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.on_torch", description=__doc__)
    parser.add_argument("report", choices=REPORTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--batches",
        nargs="+",
        type=positive_integer,
        help="default: 1 and 8 for speed, and 2 to 16 for invariance",
    )
    parser.add_argument("--length", type=positive_integer, default=32, help="default: 32 tokens")
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: 5")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(describe_host().summary(), f"PyTorch {torch.__version__}", sep="\n")
    torch.manual_seed(0)
    with torch.inference_mode():
        REPORTS[options.report](options)


if __name__ == "__main__":
    main()
