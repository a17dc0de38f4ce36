"""For each knob, the values worth trying and the products on which it matters."""

from dataclasses import dataclass
from functools import partial

from gemmkit._tuning.knobs.bench import memory_needed
from gemmkit._tuning.knobs.sweep import Axis
from gemmkit._tuning.sampling import plain_shapes
from gemmkit._tuning.shape import Shape

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_double = partial(Shape, dtype_a="float64")

_NEAR_THREADING = [
    *(Shape(side, side, side) for side in (40, 56, 72, 88, 112, 144)),
    *(_double(side, side, side) for side in (36, 48, 64, 96)),
]
_BLOCKED = [
    Shape(600, 600, 600),
    Shape(1000, 1000, 1000),
    _double(700, 700, 700),
    Shape(200, 2000, 1500, layout="tnt"),
    Shape(3000, 300, 800, layout="ntt"),
]

# Blocking and threading come first: a choice between routes is only as good as the routes.
AXES = (
    Axis("kc", (0, 128, 192, 256, 384, 512, 768), _BLOCKED),
    Axis("mc_reg_panels", (0, 8, 16, 32, 64, 128), _BLOCKED),
    Axis(
        "nc_reg_panels",
        (0, 2, 4, 8, 16, 32),
        [*_BLOCKED, Shape(500, 3000, 40), _double(800, 2000, 8)],
    ),
    Axis(
        "par_mnk_per_worker",
        (25_000, 75_000, 200_000, 600_000, 2_000_000),
        _NEAR_THREADING,
        unmasking={"parallel_threshold": 0},
    ),
    Axis("parallel_threshold", (50_000, 150_000, 400_000, 1_000_000, 4_000_000), _NEAR_THREADING),
    Axis(
        "parallel_oversample",
        (1, 2, 4, 8, 16),
        [
            Shape(200, 200, 200),
            *_BLOCKED[:3],
            Shape(16, 3000, 768),
            Shape(16, 16, 16, batch_count=1000),
        ],
    ),
    Axis(
        "gemv_threshold",
        (1, 2, 4, 8, 16),
        [Shape(m, 1500, 768, layout=layout) for m in (1, 2, 4, 8, 16) for layout in ("ttt", "tnt")]
        + [_double(4000, n, 256) for n in (2, 4, 8)],
    ),
    Axis(
        "direct_bytes",
        (16 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, 512 * KIB, MIB),
        [Shape(side, side, side) for side in (48, 64, 100, 128, 180, 256)]
        + [_double(side, side, side) for side in (40, 64, 100, 128, 200)]
        + [Shape(side, side, side, layout="tnt") for side in (64, 128, 200)],
    ),
    Axis(
        "small_k_threshold",
        (0, 4, 8, 16, 32, 64),
        [Shape(1000, 1500, k) for k in (3, 8, 16, 32, 64)]
        + [_double(300, 6000, k) for k in (3, 8, 16, 32, 64)],
    ),
    Axis(
        "deep_kc_bytes",
        (32 * KIB, 128 * KIB, 512 * KIB, 2 * MIB),
        [_double(side, side, 40000, layout="ntt") for side in (8, 32)]
        + [Shape(side, side, 40000, layout="tnt") for side in (16, 64)],
        unmasking={"small_mn_dim": 128},
    ),
    Axis(
        "small_mn_dim",
        (16, 32, 64, 96, 128, 192),
        [Shape(side, side, 12000, layout="ntt") for side in (12, 24, 48, 90, 120, 180)]
        + [_double(side, side, 8000, layout="tnt") for side in (24, 48, 90, 120)],
    ),
    Axis(
        "rhs_pack_threshold",
        (8, 16, 32, 48, 96, 192),
        [Shape(m, 2000, 768) for m in (12, 24, 40, 80, 160)]
        + [_double(m, 1000, 600, layout="tnt") for m in (12, 24, 40, 80, 160)]
        + [Shape(m, 5000, 100) for m in (12, 24, 40, 80)]
        + [_double(1500, n, 200, layout="ntt") for n in (12, 24, 40, 80)],
    ),
    Axis(
        "lhs_pack_threshold",
        (16, 64, 128, 256, 1024),
        [Shape(1000, n, 600, layout="ntt") for n in (48, 100, 200, 600)]
        + [_double(500, n, 500, layout="ntt") for n in (48, 100, 200, 600)],
    ),
    Axis(
        "gemv_parallel_bytes",
        (48 * KIB, 96 * KIB, 192 * KIB, 512 * KIB, 2 * MIB),
        [Shape(1, n, 256, layout=x) for n in (64, 128, 320, 1000, 3000) for x in ("ttt", "tnt")]
        + [_double(m, 6, 6) for m in (700, 1500, 3000)]
        + [Shape(m, 100, 2) for m in (180, 360, 720)],
    ),
    Axis(
        "packed_oversample",
        (1, 2, 4, 8, 16),
        [Shape(m, n, 768, layout="tpt") for m, n in ((1, 3072), (8, 3072), (64, 768), (256, 3072))],
    ),
)


def large_axes(l3_bytes: int) -> tuple[Axis, ...]:
    """The knobs that show their worth only on operands that no cache holds."""
    rows = min(max(4 * l3_bytes, 256 * MIB), 2 * GIB) // (4 * 8000)
    return (
        Axis(
            "k_stream_max",
            (4, 8, 16, 32, 64),
            [Shape(1, 8000, rows), Shape(4, 8000, rows), Shape(16, 8000, rows)],
        ),
        Axis(
            "shared_lhs_mnk",
            (20_000_000, 200_000_000, 2_000_000_000, 20_000_000_000),
            [Shape(side, side, side, layout="ntt") for side in (400, 1000, 2000)],
        ),
    )


# These change nothing on one worker.
THREADING_KNOBS = frozenset(
    {
        "parallel_threshold",
        "par_mnk_per_worker",
        "parallel_oversample",
        "packed_oversample",
        "gemv_parallel_bytes",
        "shared_lhs_mnk",
    }
)
_PROCESS_BYTES = 128 * MIB  # Python, NumPy, a packed operand and the workers' scratch.


@dataclass(frozen=True)
class Agenda:
    axes: list[Axis]
    unswept: dict[str, str]  # The reason for each knob that is left out.

    @property
    def probes(self) -> list[Shape]:
        """A broad sample of products, and then every knob's own."""
        own = [probe for axis in self.axes for probe in axis.probes]
        return list(dict.fromkeys([*plain_shapes(210, seed=0), *own]))


def make_agenda(workers: int, l3_bytes: int, allowance_gib: float | None) -> Agenda:
    large = large_axes(l3_bytes)
    needed = memory_needed(Agenda([*AXES, *large], {}).probes) + _PROCESS_BYTES
    needed_gib = -(-100 * needed // GIB) / 100
    unswept = {"fast_math": "gives up accuracy, which is your choice"}
    for axis in large:
        if allowance_gib is None:
            unswept[axis.knob] = f"needs --large-matrices {needed_gib:g}"
        elif allowance_gib < needed_gib:
            unswept[axis.knob] = f"needs {needed_gib:g} GiB, but {allowance_gib:g} are allowed"
    if workers == 1:
        unswept |= dict.fromkeys(sorted(THREADING_KNOBS), "has no effect on one worker")
    return Agenda([axis for axis in (*AXES, *large) if axis.knob not in unswept], unswept)
