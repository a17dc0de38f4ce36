"""Packages that only some features need."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs the package {error.name}, which gemmkit's {extra!r} extra installs.",
            name=error.name,
        ) from error
