"""Puts the native fast path in front of a Python function."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gemmkit import _native
from gemmkit._dtypes import Rules

Function = TypeVar("Function", bound=Callable[..., Any])


def fast_path(rules: Rules) -> Callable[[Function], Function]:
    """Run plainly valid calls natively, so that the function itself sees only the others."""

    def decorate(function: Function) -> Function:
        code = function.__code__
        last = code.co_argcount + code.co_kwonlyargcount
        entry = _native.FastFunction(
            function, rules, code.co_varnames[code.co_posonlyargcount : last]
        )
        return cast(Function, functools.update_wrapper(entry, function))

    return decorate


# Ctrl-C interrupts a long product on the thread that handles signals.
_native.set_main_thread(threading.main_thread().ident or 0)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))
