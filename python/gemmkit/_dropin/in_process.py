"""Runs a program in this interpreter, for the cases in which the start-up hook cannot work.

These are -E, -I and -S, with which Python ignores the hook, and a tool such as a profiler that
runs the launcher itself. Like the hook, this file does not import gemmkit.
"""

import builtins
import io
import os
import pkgutil
import runpy
import sys
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any

HOOK_FOLDER = os.path.join(os.path.dirname(__file__), "startup")


def is_hook_ignored() -> bool:
    return bool(sys.flags.ignore_environment or sys.flags.no_site)


def _start_workers_here(util: Any) -> None:
    """multiprocessing passes the flags on, so its workers must start through this file too."""
    flags = util._args_from_interpreter_flags
    util._args_from_interpreter_flags = lambda: [*flags(), __file__]


def _set_first_path(entry: str, *, always: bool = False) -> None:
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = entry
    elif always:
        sys.path.insert(0, entry)


def run(command: list[str]) -> None:
    """Run what would follow `python` on a command line."""
    hook = runpy.run_path(os.path.join(HOOK_FOLDER, "sitecustomize.py"))
    if is_hook_ignored():
        hook["after_import"]("multiprocessing.util", _start_workers_here)
    # It stays in sys.modules, since threads and exit handlers pickle its functions by name.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=BuiltinImporter)
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]  # What Python calls.
    program = command[0]
    sys.argv = [program, *command[2:]] if program in ("-c", "-m") else command
    # Python makes a script's path absolute, but normalises it only on Windows.
    path = os.path.abspath(program) if os.name == "nt" else os.path.join(os.getcwd(), program)
    if program == "-m":
        _set_first_path(os.getcwd())
        run_as_main(command[1])
    elif program in ("-c", "-"):
        _set_first_path("")
        exec(command[1] if program == "-c" else sys.stdin.read(), vars(main))
    elif pkgutil.get_importer(path):  # A folder or a zip.
        _set_first_path(path, always=True)
        run_as_main("__main__", alter_argv=False)
    else:
        _set_first_path(os.path.dirname(os.path.realpath(path)))
        with open(path, "rb") as file:
            data = file.read()
        compiled = pkgutil.read_code(io.BytesIO(data))
        loader = (SourcelessFileLoader if compiled else SourceFileLoader)("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(compiled or compile(data, path, "exec"), vars(main))


if __name__ == "__main__":
    sys.orig_argv.remove(sys.argv[0])
    run(sys.argv[1:])
