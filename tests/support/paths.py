"""Every way through the engine, each on a product so small that all types can afford it."""

from typing import NamedTuple

from support.cases import EAGER, KINDS, Case


class Path(NamedTuple):
    shape: tuple
    forced: dict
    layouts: tuple = ("rows", "rows", "rows")
    stacks: tuple = ((), ())


def _chain(route, transposed=0, **fields):
    return {"route": route, "form": "chain", "transposed": transposed, **fields}


def _dot(route, **fields):
    return {"route": route, "form": "dot", **fields}


_COLS = ("cols", "cols", "cols")
_ALONG_K = ("rows", "cols", "rows")

# A depth above 256 has several chunks in strict mode too.
PATHS = {
    "scale": Path((11, 0, 37), {}),
    "direct": Path((13, 21, 71), _chain("direct")),
    "direct_transposed": Path((37, 21, 13), _chain("direct", 1), _COLS),
    "direct_dot": Path((7, 45, 10), _dot("direct"), _ALONG_K),
    "direct_transposing": Path((7, 23, 137), _chain("direct"), _ALONG_K),
    "gemv_transposing": Path((3, 277, 137), _chain("gemv"), _ALONG_K),
    "small_k": Path((45, 7, 131), _chain("small_k")),
    "small_k_by_rows": Path((9, 3, 131), _chain("small_k", tile_rows=1)),
    "narrow_transposed": Path((83, 6, 3), _chain("gemv", 1)),
    "points_in_the_plane": Path((83, 2, 1), _chain("direct", 1)),
    "points_in_space": Path((83, 3, 2), _chain("direct", 1)),
    "skinny": Path((9, 270, 75), _chain("skinny", kc=104, depth_step=24)),
    "skinny_transposed": Path((75, 270, 5), _chain("skinny", 1, kc=104)),
    "skinny_dot": Path((9, 270, 70), _dot("skinny", kc=104), _ALONG_K),
    "gemv": Path((1, 530, 210), _chain("gemv", kc=200, depth_step=16)),
    "gemv_stream": Path((2, 275, 150), _chain("gemv", kc=200, nc=100, streams_rhs=1)),
    "gemv_transposed": Path((150, 300, 1), _chain("gemv", 1), _COLS),
    "gemv_dot": Path((150, 300, 1), _dot("gemv", kc=200)),
    "deep_k": Path((5, 1300, 9), _chain("deep_k", kc=128), ("cols", "rows", "rows")),
    "deep_k_dot": Path((3, 1300, 5), _dot("deep_k", kc=128), _ALONG_K),
    "blocked": Path((19, 260, 70), _chain("blocked", kc=96, mc=12, nc=1)),
    "blocked_packed_rhs": Path((19, 260, 70), _chain("blocked", kc=96, mc=12, nc=1, pack_rhs=1)),
    "blocked_transposed": Path((70, 260, 10), _chain("blocked", 1, kc=96), _ALONG_K),
    "blocked_packed_lhs": Path((19, 50, 135), _chain("blocked", pack_lhs=1, mc=12, nc=1)),
    "blocked_shared_rhs": Path((51, 135, 70), _chain("blocked", kc=96, mc=12, pack_rhs=1)),
    "stack_prefetched": Path((19, 9, 21), _chain("direct", prefetch_lhs=1), stacks=((9,), (9,))),
    "stack_of_squares": Path((3, 3, 3), _chain("direct"), stacks=((37,), (37,))),
    "stack_of_several_tiles": Path((11, 5, 7), _chain("direct"), _ALONG_K, ((37,), (37,))),
    "stack_of_dots": Path((1, 75, 1), _dot("direct"), _ALONG_K, ((70,), (70,))),
    "stack_of_deep_dots": Path((1, 275, 1), _dot("direct", kc=104), _ALONG_K, ((9,), (9,))),
    "stack_broadcast": Path((9, 260, 7), _chain("blocked"), stacks=((3, 1), (2,))),
    "stack_folded": Path((3, 40, 35), _chain("blocked"), stacks=((2, 3), ())),
}


def cases(kind, *, only=PATHS, packed="", strict=False, layouts=None, **options):
    """Yield a Case for each path that such a product can take, once its plan shows that it does."""
    is_packed = bool(packed or KINDS[kind].bits)
    has_dot_form = KINDS[kind].has_dot_form and not (strict or is_packed)
    for name in only:
        path = PATHS[name]
        if path.forced.get("form") == "dot" and not has_dot_form:
            continue
        # Bytes have it only where their columns can be read in place.
        if path.forced.get("form") == "dot" and KINDS[kind].a.endswith("int8") and layouts:
            continue
        if is_packed and "pack_rhs" in path.forced:
            continue
        if is_packed and (name == "deep_k" or (name != "stack_folded" and path.stacks[1])):
            continue
        if "a" in packed and path.stacks[0]:
            continue
        case = Case(
            kind,
            path.shape,
            layouts or path.layouts,
            stacks=path.stacks,
            packed=packed,
            forced=dict(path.forced),
            knobs=EAGER,
            **options,
        )
        try:
            plan = case.plan(strict=strict)
        except ValueError:  # Not every type and layout of B can be streamed.
            del case.forced["streams_rhs"]
            plan = case.plan(strict=strict)
        assert plan.route == path.forced.get("route", "scale"), name
        assert plan.form == path.forced.get("form", "chain"), name
        assert plan.transposed == path.forced.get("transposed", plan.transposed), name
        yield case
