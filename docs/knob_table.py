"""Rewrite the table of knobs in tuning.md from the installed build: `python docs/knob_table.py`."""

import re
from pathlib import Path

from gemmkit import _native

PAGE = Path(__file__).with_name("tuning.md")


def with_current_table(page: str) -> str:
    table = "| Knob | Default | Range | Changes bits | Meaning |\n|---|---|---|---|---|\n"
    for name, default, lowest, highest, changes_bits, meaning in _native.KNOBS:
        bounds = f"from {lowest}" if highest == 2**63 - 1 else f"{lowest} to {highest}"
        bits = "yes" if changes_bits else "no"
        table += f"| `{name.upper()}` | {default} | {bounds} | {bits} | {meaning} |\n"
    before, after = re.split(r"^\| Knob \| Default .*\n(?:\|.*\n)*", page, flags=re.MULTILINE)
    return before + table + after


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
