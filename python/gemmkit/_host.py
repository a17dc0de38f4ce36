"""What a measurement or a profile says about the machine that made it."""

import mmap
import os
import platform
from dataclasses import dataclass
from functools import cache

from gemmkit import _native
from gemmkit._settings import get_num_threads


@dataclass(frozen=True)
class Host:
    version: str
    cpu: str
    isa: str
    logical_cores: int
    caches: str
    page_size: int
    workers: int

    def summary(self) -> str:
        return (
            f"gemmkit {self.version} on {self.cpu}\n"
            f"ISA {self.isa}; {self.caches}; {self.workers} thread(s)"
        )


def describe_host(*, quickly: bool = False) -> Host:
    """`quickly` spares the second that py-cpuinfo takes, if the system names the CPU itself."""
    return Host(
        version=_native.VERSION,
        cpu=(quickly and system_cpu_name()) or _cpu_name(),
        isa=_native.describe_machine()["isa"],
        logical_cores=os.cpu_count() or 1,
        caches=describe_caches(),
        page_size=mmap.PAGESIZE,
        workers=get_num_threads(),
    )


def describe_caches() -> str:
    caches = _native.describe_machine()["caches"]
    levels = ("L1d", "L2", "L3")
    return ", ".join(f"{level} {caches[level.lower()] // 1024} KiB" for level in levels)


def system_cpu_name() -> str | None:
    """The name that py-cpuinfo would give, where it can be had at once."""
    brand, is_x86, _ = _native.cpu_name().rpartition(" family ")
    return brand if is_x86 else None


@cache
def _cpu_name() -> str:
    import cpuinfo

    return " ".join(cpuinfo.get_cpu_info().get("brand_raw", platform.machine()).split())
