"""The shape of a product."""

import math
from itertools import zip_longest

from gemmkit._arrays import Sizes
from gemmkit._values import LARGEST_INDEX


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def broadcast(first: Sizes, second: Sizes) -> Sizes | None:
    """Like np.broadcast_shapes, which stops at 32 axes; None if they do not broadcast."""
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))
    if any(x != y and x != 1 and y != 1 for x, y in pairs):
        return None
    return tuple(y if x == 1 else x for x, y in reversed(pairs))


def product_shape(a: Sizes, b: Sizes, *, can_transpose_b: bool = True) -> tuple[Sizes, Sizes]:
    """Return the shapes of the stack and of each result in it, or raise ValueError."""
    refusal = f"Cannot multiply a {a} by b {b}"
    if not a or not b:
        raise ValueError(f"{refusal}: {'b' if a else 'a'} has no dimensions.")
    depth = b[-2] if len(b) > 1 else b[0]
    if a[-1] != depth:
        transposed = "b.T" if len(b) == 2 else "b.mT"
        hint = f" Did you mean {transposed}?" if can_transpose_b and a[-1] == b[-1] else ""
        raise ValueError(
            f"{refusal}: a has {_count(a[-1], 'column')} but b has {_count(depth, 'row')}.{hint}"
        )
    stack = broadcast(a[:-2], b[:-2])
    if stack is None:
        raise ValueError(f"{refusal}: the stacks {a[:-2]} and {b[:-2]} do not broadcast.")
    core = a[-2:-1] + (b[-1:] if len(b) > 1 else ())
    if math.prod(filter(None, (*stack, *core, depth))) > LARGEST_INDEX:
        raise ValueError(f"{refusal}: the number of multiplications overflows 64 bits.")
    return stack, core


def check_result_size(shape: Sizes, item_size: int) -> None:
    if math.prod(filter(None, shape)) * item_size > LARGEST_INDEX:
        raise ValueError(
            f"A result of shape {shape} is too large: its size in bytes overflows 64 bits."
        )
