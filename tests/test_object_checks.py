"""The check of streaming mode in tools/check_objects.py finds each kind of fault."""

import runpy
from pathlib import Path

import pytest

CHECKS = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "check_objects.py"))

# As objdump lists them.
START, STOP, RETURN = "d503477f \tsmstart", "d503467f \tsmstop", "d65f03c0 \tret"
SVE = "2598e3e0 \tptrue\tp0.s"
SME = "80820000 \tfmopa\tza0.s, p0/m, p0/m, z0.s, z2.s"
NEON = "4e22cc20 \tfmla\tv0.4s, v1.4s, v2.4s"
LENGTH = "04bf5829 \trdsvl\tx9, #1"
TO_8 = "54ffffe1 \tb.ne\t8 <f+0x8>"


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ([LENGTH, START, SVE, SME, TO_8, STOP, NEON, RETURN], None),
        ([SVE, START, STOP], "outside streaming mode: ptrue"),
        ([START, STOP, SME], "outside streaming mode: fmopa"),
        ([START, NEON, STOP], "in streaming mode: fmla"),
        ([START, RETURN, STOP], "in streaming mode: ret"),
        ([TO_8, START, SVE, STOP], "branches into"),
    ],
)
def test_streaming_mode(code, fault):
    listing = "\n".join(f"{4 * index:4x}:\t{line}" for index, line in enumerate(code))
    found = list(CHECKS["streaming_faults"](listing))
    assert [fault in text for text in found] == ([True] if fault else [])
