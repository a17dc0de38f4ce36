"""A tensor whose only storage is packed, so that no copy of it can go stale.

It stands for a strided view of the weight's values. Its views share its panels. A product by it
runs on them; any other operator gets the values unpacked, and what it writes is packed again.
"""

import copy
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from gemmkit.torch import _panels
from gemmkit.torch._engine import REALS, Tensor
from gemmkit.torch._geometry import Geometry
from gemmkit.torch._panels import PanelLayout
from gemmkit.torch._registry import OperatorKernel, register

_aten, _ops = torch.ops.aten, torch.ops.gemmkit
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_PICKLE_VERSION = 1
_HAS_NO_MEMORY = "A weight that gemmkit has packed has no strided memory. Clone it first."
# With it, C++ code that asks for the memory raises that. Only PyTorch's builds for GPUs have it.
_forbid_storage = getattr(torch._C, "_set_storage_access_error_msg", None)
_exports: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # By the id of the panels.

# The operators that need no unpacking; _weight_products.py adds the products. Each may return
# NotImplemented, which leaves the call to the general rules.
HANDLERS: dict[Any, OperatorKernel] = {}
# The same for functions of PyTorch's Python API, which then skip the dispatcher.
SHORT_CUTS: dict[Any, OperatorKernel] = {}


class PackedWeight(torch.Tensor):  # type: ignore[misc]
    panels: Tensor
    packing: PanelLayout
    geometry: Geometry

    @staticmethod
    def __new__(
        cls: Any, panels: Tensor, packing: PanelLayout, geometry: Geometry, dtype: Any
    ) -> "PackedWeight":
        shape, strides, offset = geometry
        is_real = type(panels) is torch.Tensor
        self: PackedWeight = torch.Tensor._make_wrapper_subclass(
            *(cls, shape, strides, offset),
            dtype=dtype,
            device=panels.device,
            storage_size=0 if is_real else None,  # Or jit.save would read from address 0.
        )
        self.panels, self.packing, self.geometry = panels, packing, geometry
        if is_real and _forbid_storage:
            _forbid_storage(self, _HAS_NO_MEMORY)
        return self

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["panels"], (tuple(self.packing), tuple(self.geometry), self.dtype)

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], fields: Any, *outer: Any) -> "PackedWeight":
        packing, geometry, dtype = fields
        return PackedWeight(inner["panels"], PanelLayout(*packing), Geometry(*geometry), dtype)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """A short cut for plain inference, since the dispatcher would double a layer's time."""
        with torch._C.DisableTorchFunctionSubclass():
            if not torch.compiler.is_compiling() and not kwargs and function in SHORT_CUTS:
                result = SHORT_CUTS[function](*args)
                if result is not NotImplemented:
                    return result
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if op in HANDLERS and (result := HANDLERS[op](*args, **options)) is not NotImplemented:
                return result
            # Inference mode leaves these whole. So do nested tensors, which have kernels for them.
            if op.has_kernel_for_dispatch_key(_COMPOSITE) and not any(map(_is_nested, args)):
                return op._op_dk(_COMPOSITE, *args, **options)
            if op is _aten.view.dtype or torch.Tag.inplace_view in op.tags:
                raise RuntimeError(f"{op} cannot be applied to a packed weight. Clone it first.")
            if op._schema.is_mutable:
                return _write(op, args, options)
            if op.is_view and not any(isinstance(x, torch.SymInt) for x in tree_leaves(args[1:])):
                return _view(op, *args, **options)
            args, options = tree_map_only(PackedWeight, _values, (args, options))
            return op(*args, **options)

    @property
    def data(self) -> Tensor:
        return super().data

    @data.setter
    def data(self, value: Tensor) -> None:
        """The weight then shares the memory of `value`, so it is packed only if that is."""
        become(self, value)

    def _snapshot(self) -> Tensor:
        with torch.no_grad():
            return self.clone()

    def numpy(self, *, force: bool = False) -> Any:
        array = self.clone().numpy(force=force)
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self._snapshot().tolist()

    def _export(self) -> Tensor:
        """Return the values in memory that lasts as long as this view, and that tied ones share."""
        with torch.inference_mode():
            flat = _flat(self)
            self._exported = _exports.setdefault(id(self.panels), flat).copy_(flat)
            return self._exported.as_strided(*self.geometry)

    # Writers of files read the entries of a state_dict through these two.
    def data_ptr(self) -> int:
        return int(self._export().data_ptr())

    def untyped_storage(self) -> Any:
        if type(self.panels) is not torch.Tensor:
            return super().untyped_storage()
        if torch.compiler.is_compiling() or isinstance(self, torch.nn.Parameter):
            return torch.UntypedStorage(self.packing.numel * self.element_size(), device="meta")
        return self._export().untyped_storage()

    def __dlpack__(self, **options: Any) -> Any:
        raise BufferError(_HAS_NO_MEMORY)

    def share_memory_(self) -> "PackedWeight":
        self.panels.share_memory_()
        return self

    def _use_count(self) -> int:
        """`Module.to` swaps such a tensor, and refuses to while an old output or a view lives.

        A count of 2 lets it go on, and makes only a `backward()` of that output raise.
        """
        return int(min(super()._use_count(), 2 if self.requires_grad else 1))

    def __format__(self, spec: str) -> str:
        return format(self._snapshot() if self.ndim == 0 else repr(self), spec)

    def __repr__(self) -> str:
        form = f", {self.packing.bits} bits" * bool(self.packing.bits)
        return f"<packed weight of shape {self.geometry.shape}, {self.dtype}{form}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        panels = copy.deepcopy(self.panels, memo)
        twin = PackedWeight(panels, self.packing, self.geometry, self.dtype)
        twin.__dict__.update(copy.deepcopy(self._attributes(), memo))
        return twin.requires_grad_(self.requires_grad)

    def _attributes(self) -> dict[str, Any]:
        """Return what others have set, such as the mark of a Parameter."""
        own = ("panels", "packing", "geometry", "_exported")
        return {name: value for name, value in self.__dict__.items() if name not in own}

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Panels suit one kind of CPU, so a pickle holds the values, or the codes and scales."""
        packing = self.packing
        if not packing.bits and not isinstance(self, torch.nn.Parameter):
            return self._snapshot().requires_grad_(self.requires_grad).__reduce_ex__(protocol)
        parts = _panels.codes_and_scales(self.panels, packing) if packing.bits else (_flat(self),)
        fields = tuple(packing)[:-1], tuple(self.geometry), self.dtype, self.requires_grad
        return restore_weight, (_PICKLE_VERSION, parts, *fields, self._attributes())


def restore_weight(version: int, *state: Any) -> PackedWeight:
    """Stored pickles call this by name."""
    if version != _PICKLE_VERSION:
        raise ValueError(
            f"This packed weight was stored in format {version}, "
            f"but this gemmkit reads only format {_PICKLE_VERSION}."
        )
    parts, fields, geometry, dtype, requires_grad, attributes = state
    packing = PanelLayout(*fields)
    with torch.inference_mode(False):
        if packing.bits:
            panels = _panels.pack_codes(parts[0], parts[1], packing)
        else:
            panels = _panels.pack(parts[0], packing)
        weight = PackedWeight(panels, packing, Geometry(*geometry), dtype)
    weight.__dict__ = attributes | weight.__dict__
    weight.requires_grad_(requires_grad)
    return weight


torch.serialization.add_safe_globals([restore_weight])


def become(weight: Tensor, value: Tensor) -> None:
    """Give a tensor other contents and keep its identity, on which ties and optimisers rely.

    This is `torch.utils.swap_tensors`, which refuses a tensor that any graph still mentions.
    """
    is_parameter = isinstance(weight, torch.nn.Parameter)
    attributes = weight._attributes() if isinstance(weight, PackedWeight) else weight.__dict__
    with torch.inference_mode(False):
        other = value.detach()
        other = torch.nn.Parameter(other, False) if is_parameter else other
    with torch.inference_mode(other.is_inference()):
        other.requires_grad_(weight.requires_grad)
    grad = weight.grad if weight.is_leaf else None
    if grad is not None and (grad.shape, grad.dtype) == (other.shape, other.dtype):
        other.grad = grad
    torch._C._swap_tensor_impl(weight, other)
    weight.__class__, other.__class__ = other.__class__, weight.__class__
    weight.__dict__, other.__dict__ = attributes | other.__dict__, weight.__dict__


def _is_nested(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_nested


def _flat(weight: PackedWeight) -> Tensor:
    return _ops.unpack(weight.panels, weight.packing, weight.dtype)


def _values(weight: PackedWeight) -> Tensor:
    return _flat(weight).as_strided(*weight.geometry)


def _alias(weight: PackedWeight, geometry: Geometry) -> PackedWeight:
    # A view shares the version counter of its base, which an inference tensor lacks.
    with torch.inference_mode(weight.is_inference()):
        return PackedWeight(weight.panels, weight.packing, geometry, weight.dtype)


def _view(op: Any, weight: Tensor, *args: Any, **options: Any) -> Any:
    with _disable_current_modes():
        model = torch.empty(weight.packing.numel, device="meta").as_strided(*weight.geometry)
        views = op(model, *args, **options)
    return tree_map(lambda view: _alias(weight, Geometry.of(view)), views)


def _write(op: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    schema = op._schema.arguments
    given = dict(zip((x.name for x in schema), args, strict=False)) | options
    targets = tree_leaves([given.get(x.name) for x in schema if x.is_write])
    flats: dict[int, Tensor] = {}
    stand_ins: list[tuple[Tensor, PackedWeight]] = []

    def stand_in(weight: PackedWeight) -> Tensor:
        if id(weight.panels) not in flats:
            flats[id(weight.panels)] = _flat(weight)
        stand_ins.append((flats[id(weight.panels)].as_strided(*weight.geometry), weight))
        return stand_ins[-1][0]

    args, options = tree_map_only(PackedWeight, stand_in, (args, options))
    result = op(*args, **options)
    if any(tuple(values.shape) != weight.geometry.shape for values, weight in stand_ins):
        raise RuntimeError(f"{op} cannot resize a packed weight.")
    written = {id(x.panels): x for x in targets if isinstance(x, PackedWeight)}
    for key, weight in written.items():
        weight.panels.copy_(_ops.repack(weight.panels, weight.packing, flats[key]))
    originals = {id(values): weight for values, weight in stand_ins}
    return tree_map(lambda x: originals.get(id(x), x), result)


def _is_whole(weight: PackedWeight) -> bool:
    return bool(weight.is_contiguous() and weight.numel() == weight.packing.numel)


@register(HANDLERS, _aten.copy_.default)
def _copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    """Weights of one format exchange their codes, which quantising again could change."""
    if not (
        isinstance(target, PackedWeight)
        and isinstance(source, PackedWeight)
        and (target.packing, target.geometry) == (source.packing, source.geometry)
        and _is_whole(target)
    ):
        return NotImplemented
    if target.panels.dtype != source.panels.dtype:
        return NotImplemented
    target.panels.copy_(source.panels)
    return target


@register(HANDLERS, _aten._to_copy.default)
def _to_copy(weight: PackedWeight, dtype: Any = None, device: Any = None, **others: Any) -> Tensor:
    """`Module.to` keeps a weight packed, while it stays real and on the CPU."""
    dtype = dtype or weight.dtype
    stays = device is None or device.type == "cpu"
    if not (stays and dtype in REALS and _is_whole(weight)) or torch.compiler.is_compiling():
        return NotImplemented
    if weight.packing.bits:
        panels = weight.panels.clone()
    else:
        panels = _panels.pack(_flat(weight).to(dtype), weight.packing)
    return PackedWeight(panels, weight.packing, weight.geometry, dtype)


@register(HANDLERS, _aten.t.default)
def _transpose(weight: PackedWeight) -> Tensor:
    return _alias(weight, weight.geometry.transposed()) if weight.ndim == 2 else NotImplemented


@register(HANDLERS, _aten.detach.default)
def _detach(weight: PackedWeight) -> Tensor:
    return _alias(weight, weight.geometry)
