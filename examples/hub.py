"""Fetches a pretrained model, for the examples."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gemmkit

ADVICE = 'In the gemmkit checkout, run: pip install ".[models]"'


def fetch(model: str, name: str) -> str:
    """The path of one file of a model, from a folder or from the Hugging Face hub."""
    from huggingface_hub import hf_hub_download

    return str(Path(model, name) if Path(model).is_dir() else hf_hub_download(model, name))


def load(model: str) -> tuple[dict[str, Any], dict[str, NDArray[Any]], Any]:
    """The configuration, the tensors in float32 and the tokenizer."""
    try:
        from tokenizers import Tokenizer

        config = json.loads(Path(fetch(model, "config.json")).read_text(encoding="utf-8"))
    except ImportError as error:
        sys.exit(f"{error}. {ADVICE}")
    tensors = gemmkit.load(fetch(model, "model.safetensors"))
    tokenizer: Any = Tokenizer.from_file(fetch(model, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # Since tokenizers 1.0.
        tokenizer = tokenizer.compile()
    return config, {name: x.astype(np.float32) for name, x in tensors.items()}, tokenizer
