"""From the kernels and the census to one function for each overload that the dispatcher knows."""

import importlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from gemmkit.torch import _census
from gemmkit.torch._engine import Tensor
from gemmkit.torch._registry import COMPOSITES, REPLACEMENTS, WRAPPERS, OperatorKernel

for _module in ("_attention", "_convolution", "_elementwise", "_products", "_reductions"):
    importlib.import_module(f"gemmkit.torch.{_module}")  # Each registers its kernels.

_IMPLICIT, _EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"
# These call a backend without going through the dispatcher again. `convolution`, which calls the
# first, must stay: jit.trace looks through it, and would record only the new, empty result.
_DIRECT_COMPOSITES = ("aten::_convolution", "aten::convolution_backward")
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


class Override(NamedTuple):
    name: str  # As in "aten::mm.out".
    key: str
    kernel: OperatorKernel
    is_refusal: bool = False

    @property
    def namespace(self) -> str:
        return self.name.partition("::")[0]


def overload_of(name: str) -> Any:
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def family_of(name: str) -> str:
    """Return "addmm" for "aten::addmm_" and for "aten::addmm.out"."""
    packet = name.removeprefix("aten::").partition(".")[0]
    return packet if packet.endswith("__") else packet.removesuffix("_")


def _original(name: str, key: str = "CPU") -> OperatorKernel:
    call = torch.library.get_kernel(name, key).call_boxed
    keys = torch._C.DispatchKeySet(getattr(torch.DispatchKey, key))
    return partial(call, keys)


def _has_rounding(args: tuple[Any, ...]) -> bool:
    inexact = [
        x for x in args if isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())
    ]
    return bool(inexact) and all(x.numel() > 0 for x in inexact)


def _refuse(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name} cannot run inside gemmkit.torch.invariant(), because its result may depend on the "
        "batch or on the threads. Call it while no thread is inside such a block."
    )


def _refusal(name: str, key: str) -> Override:
    original = _original(name, key)

    def kernel(*args: Any, **options: Any) -> Any:
        if _has_rounding(args) and all(x.is_cpu for x in args if isinstance(x, torch.Tensor)):
            raise _refuse(name)
        return original(*args, **options)

    return Override(name, _IMPLICIT if _has_kernel(name, _IMPLICIT) else key, kernel, True)


def _inputs(name: str) -> list[str]:
    return [str(x.type) for x in overload_of(name)._schema.arguments if not x.is_out]


def _as_tensors(*pair: Any) -> tuple[Tensor, ...]:
    """A number that PyTorch has wrapped in a tensor reaches Python as the number again."""
    dtype = torch.result_type(*pair)
    return tuple(
        x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=dtype, device="cpu")
        for x in pair
    )


def _replacement(name: str, pure: str) -> OperatorKernel:
    """Fit a kernel that returns a new result to this overload, which may write to an argument."""
    schema = overload_of(name)._schema
    compute = REPLACEMENTS[family_of(name)]
    original, pure_original = _original(name), _original(pure)
    is_pointwise = torch.Tag.pointwise in overload_of(pure).tags
    is_binary = is_pointwise and _inputs(name) == ["Tensor", "Tensor"]

    def functional(*args: Any, **options: Any) -> Any:
        if is_binary:
            args = _as_tensors(*args)
        result = compute(pure_original, *args, **options)
        if result is NotImplemented:
            result = pure_original(*args, **options)  # It words any error.
            if _has_rounding(args):
                raise _refuse(name)
        return result

    if not schema.is_mutable:
        return functional
    out_name = next((x.name for x in schema.arguments if x.is_out), None)

    def writing(*args: Any, **options: Any) -> Tensor:
        out = options.pop(out_name) if out_name else args[0]
        result = functional(*args, **options)
        if out_name and out.shape != result.shape:
            out.resize_(result.shape)
        if (out.dtype, out.shape) != (result.dtype, result.shape):
            original(*args, **options, **({out_name: out} if out_name else {}))  # It may refuse.
        return out.copy_(result)

    return writing


def _replacements(names: list[str]) -> Iterator[Override]:
    """An overload that writes is paired with the pure one that has its inputs."""
    pure = [x for x in names if not overload_of(x)._schema.is_mutable]
    for name in names:
        twin = next((x for x in pure if _inputs(x) == _inputs(name)), None)
        yield Override(name, "CPU", _replacement(name, twin)) if twin else _refusal(name, "CPU")


def _wrapper(compute: OperatorKernel, name: str) -> OperatorKernel:
    return partial(compute, _original(name))


def is_left_to_pytorch(family: str, names: list[str]) -> bool:
    return (
        family in _census.WITHOUT_SUMS
        or family in _census.ELEMENTWISE
        or family in _census.INVARIANT_ALREADY
        or any(torch.Tag.pointwise in overload_of(name).tags for name in names)
    )


@cache
def cpu_families() -> dict[str, list[str]]:
    """Return the overloads of `aten` that have a dense CPU kernel."""
    families = defaultdict(list)
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name in _DIRECT_COMPOSITES or (name.startswith("aten::") and _has_kernel(name, "CPU")):
            families[family_of(name)].append(name)
    return dict(families)


def _other_refusals() -> Iterator[Override]:
    for name in torch._C._dispatch_get_all_op_names():
        for key, pattern in _census.OTHER_PRODUCTS.items():
            packet = name.partition(".")[0].removesuffix("_")
            if pattern.fullmatch(packet) and _has_kernel(name, key):
                yield _refusal(name, "CPU" if key in (_IMPLICIT, _EXPLICIT) else key)


@cache
def overrides() -> list[Override]:
    """Call it first while none is installed, since it looks up PyTorch's own kernels."""
    found = [
        Override(f"aten::{name}", _IMPLICIT, _wrapper(compute, f"aten::{name}"))
        for name, compute in COMPOSITES.items()
    ]
    for family, names in cpu_families().items():
        if family in REPLACEMENTS:
            found += _replacements(names)
        elif family in WRAPPERS:
            found += (Override(name, "CPU", _wrapper(WRAPPERS[family], name)) for name in names)
        elif not is_left_to_pytorch(family, names):
            found += (_refusal(name, "CPU") for name in names)
    nested = next(x for x in found if x.name == "aten::_native_multi_head_attention")
    return [*found, nested._replace(key="NestedTensorCPU"), *_other_refusals()]
