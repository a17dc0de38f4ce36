"""Puts the native fast path in front of a Python function."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from gemmkit import _native
from gemmkit._dlpack import announce_write, view_of_tensor
from gemmkit._dtypes import Rules

Function = TypeVar("Function", bound=Callable[..., Any])


def _try_with_tensors(
    entry: _native.FastFunction, rules: Rules, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Take the fast path again, with arrays over PyTorch's plain tensors."""
    tensor_type = getattr(sys.modules["torch"], "Tensor", None)
    values = [*args, *options.values()]
    if tensor_type is None or tensor_type not in map(type, values):
        return NotImplemented
    for place, value in enumerate(values):
        if type(value) is tensor_type:
            if value.requires_grad or (array := view_of_tensor(value)) is None:
                return NotImplemented
            values[place] = array
    given = args[2] if len(args) > 2 else options.get("out" if rules == Rules.MATMUL else "c")
    named = dict(zip(options, values[len(args) :], strict=True)) if options else options
    try:
        result = entry._try_fast_path(*values[: len(args)], **named)
    except BaseException:  # An overflow or a Ctrl-C comes after the first write.
        announce_write(given)
        raise
    if result is NotImplemented:
        return result
    if given is not None:
        announce_write(given)
        return given
    if rules != Rules.MATMUL:
        return result
    return next(x for x in args if type(x) is tensor_type).__array_wrap__(np.asarray(result))


def fast_path(rules: Rules) -> Callable[[Function], Function]:
    """Run plainly valid calls natively, so that the function itself sees only the others."""

    def decorate(function: Function) -> Function:
        code = function.__code__
        last = code.co_argcount + code.co_kwonlyargcount
        keywords = code.co_varnames[code.co_posonlyargcount : last]

        @functools.wraps(function)
        def declined(*args: Any, **options: Any) -> Any:
            if "torch" in sys.modules:
                result = _try_with_tensors(entry, rules, args, options)
                if result is not NotImplemented:
                    return result
            return function(*args, **options)

        entry = _native.FastFunction(declined, rules, keywords)
        return cast(Function, functools.update_wrapper(entry, function))

    return decorate


# Ctrl-C interrupts a long product on the thread that handles signals.
_native.set_main_thread(threading.main_thread().ident or 0)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))
