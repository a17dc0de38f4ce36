"""Fast, reproducible and safe matrix multiplication for NumPy."""

# ruff: noqa: E402

import os as _os

from gemmkit._dropin import intercept as _intercept

_intercept.launch_if_asked()  # For `python -m gemmkit run`, it does not return.

from gemmkit import _native, _text, _threadpoolctl, _workers, linalg, tuning, unchecked
from gemmkit._attention import attention
from gemmkit._batched import gemm_batched
from gemmkit._dot import dot, tensordot
from gemmkit._dropin.install import install, uninstall
from gemmkit._dropin.install import load_ipython_extension as load_ipython_extension
from gemmkit._dropin.install import unload_ipython_extension as unload_ipython_extension
from gemmkit._einsum import einsum
from gemmkit._gemm import gemm, gemm_fused, gemm_i8, gemm_i8_requant
from gemmkit._info import info
from gemmkit._library import get_include, get_library
from gemmkit._map import gemm_map
from gemmkit._matmul import matmul
from gemmkit._memory import view
from gemmkit._native import Workspace
from gemmkit._packed import Packed, pack_lhs, pack_rhs
from gemmkit._plan import Plan, plan
from gemmkit._quantize import Quantized, quantize
from gemmkit._settings import get_num_threads, get_strict, set_num_threads, set_strict, strict
from gemmkit._weight_files import load, save

__version__: str = _native.VERSION

__all__ = [
    "Packed",
    "Plan",
    "Quantized",
    "Workspace",
    "attention",
    "dot",
    "einsum",
    "gemm",
    "gemm_batched",
    "gemm_fused",
    "gemm_i8",
    "gemm_i8_requant",
    "gemm_map",
    "get_include",
    "get_library",
    "get_num_threads",
    "get_strict",
    "info",
    "install",
    "linalg",
    "load",
    "matmul",
    "pack_lhs",
    "pack_rhs",
    "plan",
    "quantize",
    "save",
    "set_num_threads",
    "set_strict",
    "strict",
    "tensordot",
    "tuning",
    "unchecked",
    "uninstall",
    "view",
]

# Pickles record this name, which unlike those of the private modules never changes.
for _name in set(__all__) - {"Workspace", "linalg", "tuning", "unchecked"}:
    globals()[_name].__module__ = __name__
del _name

_native.start_tuning(_text.decode)
_threadpoolctl.register_when_loaded()
_workers.attach_when_loaded()

if _profile_path := _os.environ.get("GEMMKIT_PROFILE", "").strip():
    from gemmkit._profile import load_as_defaults as _load_as_defaults

    _load_as_defaults(_profile_path)
