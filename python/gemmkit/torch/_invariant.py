"""Puts gemmkit's kernels into PyTorch's dispatcher, for as long as any thread wants them."""

import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from gemmkit._import_hook import after_import
from gemmkit.torch._overrides import overrides


class _Registration:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.blocks: set[object] = set()
        self._undo = ExitStack()
        self._watches_compiler = False
        # When the last block ends, another thread may be waiting for the GIL inside one of these.
        # The dispatcher would free it under that thread's feet.
        self._recent_kernels: deque[list[Any]] = deque(maxlen=64)

    def join(self, block: object) -> None:
        with self.lock:
            self.blocks.add(block)
            if len(self.blocks) == 1:
                self._install()

    def leave(self, block: object) -> None:
        with self.lock:
            self.blocks.discard(block)
            if not self.blocks:
                self._undo.close()

    def _install(self) -> None:
        found = overrides()
        libraries = {}
        for namespace in {x.namespace for x in found}:
            libraries[namespace] = torch._C._dispatch_library("IMPL", namespace, "")
            self._undo.callback(libraries[namespace].reset)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for x in found:  # torch.library.Library wraps this call, at three times the cost.
                libraries[x.namespace].impl(x.name, x.key, x.kernel, False)
        self._recent_kernels.append(
            [torch.library.get_kernel(x.name, "CPU") for x in found if not x.is_refusal]
        )
        # With oneDNN, an LSTM is one opaque operator. Without, it is a loop over products.
        self._undo.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
        torch._C._set_mkldnn_enabled(False)
        if "torch._dynamo" in sys.modules:
            self._run_compiled_code_eagerly()
        elif not self._watches_compiler:  # Importing it would take a second or two.
            self._watches_compiler = True
            after_import("torch._dynamo", lambda _: self._run_compiled_code_eagerly())

    def _run_compiled_code_eagerly(self) -> None:
        """A compiler writes its own loops, whose sums no dispatcher sees."""
        if self.blocks:
            self._undo.enter_context(torch.compiler.set_stance("force_eager"))


_registration = _Registration()
if sys.platform != "win32":  # A child must not inherit half a registration, nor a taken lock.
    os.register_at_fork(
        before=_registration.lock.acquire,
        after_in_parent=_registration.lock.release,
        after_in_child=_registration.lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


def is_invariant() -> bool:
    return bool(_registration.blocks)


@contextmanager
def invariant() -> Iterator[None]:
    """Make a sample's values independent of the batch, the padding and the number of threads.

    The block covers PyTorch's CPU operators on every thread of the process, until the last of any
    overlapping blocks ends. An operator for which it cannot promise this raises RuntimeError.
    """
    block = object()
    try:
        _registration.join(block)
        yield
    finally:
        _registration.leave(block)
