"""Settings, their precedence, the environment and the choice of ISA."""

import asyncio
import contextvars
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_helpers import normal, python, refuses, run_script

import gemmkit as gk
from gemmkit import tuning
from gemmkit._settings import KNOBS
from support.systems import not_under


def on_another_thread(function):
    with ThreadPoolExecutor(1) as executor:
        # Free-threaded Python would start the thread in a copy of this context.
        return executor.submit(contextvars.Context().run, function).result()


@pytest.mark.parametrize("knob", KNOBS.values(), ids=KNOBS)
def test_each_knob_has_a_getter_a_setter_and_a_variable(knob):
    get, set_ = getattr(tuning, knob.name), getattr(tuning, f"set_{knob.name}")
    before = get()
    try:
        for value in (knob.lowest, knob.highest):
            set_(value)
            assert get() == gk.info()["knobs"][knob.name] == on_another_thread(get) == value
        for value in (knob.lowest - 1, knob.highest + 1):
            message = f"{knob.name} must be between {knob.lowest} and {knob.highest}, not {value}."
            with refuses(ValueError, message):
                set_(value)
    finally:
        set_(None)
    assert get() == before
    assert f"GEMMKIT_{knob.name.upper()}" in tuning.knob_env_names()


def test_blocks_nest_are_local_to_their_thread_and_end_with_an_exception():
    def state():
        return tuning.kc(), gk.get_strict()

    before = state()
    with tuning.override(kc=64), gk.strict(not before[1]):
        with pytest.raises(KeyError), tuning.override(kc=32), gk.strict(before[1]):
            assert state() == (32, before[1])
            raise KeyError
        assert state() == (64, not before[1])
        assert on_another_thread(state) == before
    assert state() == before


# NumPy runs the loop of the larger one without the GIL.
@pytest.mark.parametrize("columns", [40, 600])
@pytest.mark.parametrize("multiply", [gk.matmul, gk.gemm, np.matmul])
def test_overlapping_blocks_of_asyncio_tasks_stay_apart(multiply, columns):
    x, w = normal(1, 1000), normal(columns, 1000).T
    bits = {flag: gk.matmul(x, w, strict=flag).tobytes() for flag in (False, True)}
    assert bits[False] != bits[True]
    before = gk.info()

    async def request(flag, panels, turns):
        with gk.strict(flag), tuning.override(mc_reg_panels=panels):
            for _ in range(turns):
                await asyncio.sleep(0)
                assert multiply(x, w).tobytes() == bits[flag]
                assert (gk.get_strict(), tuning.mc_reg_panels()) == (flag, panels)

    async def bystander():
        for _ in range(4):
            await asyncio.sleep(0)
            assert multiply(x, w).tobytes() == bits[before["strict"]]

    async def serve():
        requests = request(True, 24, 2), request(False, 48, 3), request(True, 96, 4)
        await asyncio.gather(*requests, bystander())

    with gk.install():
        asyncio.run(serve())
    assert gk.info() == before


def test_a_block_reaches_wherever_errstate_does():
    def state():
        return gk.get_strict(), np.geterr()["under"] == "raise"

    async def in_a_task():
        return state()

    async def serve():
        with gk.strict(), np.errstate(under="raise"):
            task = asyncio.create_task(in_a_task())
            assert await asyncio.to_thread(state) == (True, True)
            assert contextvars.Context().run(state) == (False, False)
            with ThreadPoolExecutor(1) as executor:
                assert len(set(executor.submit(state).result())) == 1
        assert state() == (False, False)
        assert await task == (True, True)

    gk.set_strict(False)
    try:
        asyncio.run(serve())
    finally:
        gk.set_strict(None)


def test_generators_may_leave_their_blocks_in_any_order_and_context():
    def holding(block):
        with block:
            yield

    before = gk.info()
    first, second = holding(gk.strict(not before["strict"])), holding(tuning.override(kc=32))
    next(first), next(second), first.close()
    assert (gk.get_strict(), tuning.kc()) == (before["strict"], 32)
    second.close()
    abandoned = holding(tuning.override(kc=32))
    contextvars.copy_context().run(next, abandoned)
    abandoned.close()
    assert gk.info() == before


def test_python_exits_while_daemon_threads_multiply_inside_blocks():
    run_script(
        """
        import contextvars
        gemmkit.install()
        stack = np.ones((300, 3, 4, 4))[:, :2]  # NumPy calls the loop 300 times without the GIL.
        def work():
            with gemmkit.strict():
                while True:
                    contextvars.copy_context().run(np.matmul, stack, stack)
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        """
    )


def test_bad_settings_change_nothing():
    before = gk.info()
    with refuses(TypeError, "There is no knob named 'gemv_treshold'. Did you mean gemv_threshold?"):
        tuning.override(kc=64, gemv_treshold=1)
    with refuses(TypeError, "kc must be an integer, not float."):
        tuning.override(kc=64.0)
    with refuses(ValueError, "n must be between 1 and 1024, not 0."):
        gk.set_num_threads(0)
    with refuses(TypeError, "flag must be True or False, not 'off'."):
        gk.set_strict("off")
    assert gk.info() == before


def test_argument_before_block_before_setter_before_environment():
    printed = run_script(
        """
        a = np.ones((2000, 2000), "f")
        def show(**options):
            plan = gemmkit.plan(a, a.copy(), **options)
            print(plan.workers, plan.strict, gemmkit.tuning.kc())
        show()
        gemmkit.set_num_threads(2), gemmkit.set_strict(False), gemmkit.tuning.set_kc(48)
        show()
        with gemmkit.strict(), gemmkit.tuning.override(kc=32):
            show()
            show(threads=1, strict=False)
        gemmkit.set_num_threads(None), gemmkit.set_strict(None), gemmkit.tuning.set_kc(None)
        os.environ["GEMMKIT_KC"] = "16"
        show()
        """,
        GEMMKIT_NUM_THREADS="3",
        OMP_NUM_THREADS="5",
        GEMMKIT_STRICT="1",
        GEMMKIT_KC="64",
    )
    assert printed.split("\n") == [
        "3 True 64",
        "2 False 48",
        "2 True 32",
        "1 False 32",
        "3 True 64",
    ]


def test_a_faulty_environment_warns_once_and_falls_back():
    done = python(
        "-c",
        "import gemmkit as g; g.info(); print(g.tuning.gemv_threshold(), g.get_num_threads())",
        GEMMKIT_GEMV_THRESHOLD="many",
        GEMMKIT_NUM_THREAD="2",
        OMP_NUM_THREADS="5",
    )
    default = KNOBS["gemv_threshold"].default
    assert done.stdout.split() == [str(default), "5"]
    malformed, misspelt = sorted(done.stderr.splitlines())
    assert "GEMMKIT_GEMV_THRESHOLD='many'" in malformed
    assert malformed.endswith(f"Using {default}.")
    assert misspelt.endswith("Did you mean GEMMKIT_NUM_THREADS?")


def test_a_required_isa_is_used_in_any_letter_case():
    assert run_script("print(gemmkit.info()['isa'])", GEMMKIT_REQUIRE_ISA="Scalar") == "scalar"


def test_an_isa_that_cannot_be_had_stops_the_import():
    available = gk.info()["available_isas"]
    missing = next(isa for isa in ("avx512bf16", "neon") if isa not in available)
    for isa in ("avx3", missing):
        done = python("-c", "import gemmkit", GEMMKIT_REQUIRE_ISA=isa)
        error = done.stderr.splitlines()[-1]
        assert error.startswith(f"ImportError: GEMMKIT_REQUIRE_ISA='{isa}' is not ")
        assert error.endswith(f"Available here: {', '.join(available)}.")


def test_the_cpu_profile_is_of_this_vendor():
    import cpuinfo

    profiles = {
        "AuthenticAMD": {"zen2", "zen3", "zen4", "zen5"},
        "HygonGenuine": {"zen2"},
        "GenuineIntel": {"xeon", "intel"},
    }
    vendor = (
        cpuinfo.get_cpu_info().get("vendor_id_raw") if "avx2" in gk.info()["available_isas"] else ""
    )
    if vendor not in profiles:
        pytest.skip("py-cpuinfo names the vendor reliably only on x86-64")
    assert gk.info()["cpu_profile"] in profiles[vendor]


@not_under("qemu", "shows the host's /proc/cpuinfo")
def test_detection_agrees_with_py_cpuinfo():
    import cpuinfo

    flags = {flag.replace("_", "") for flag in cpuinfo.get_cpu_info()["flags"]}
    avx2 = {"avx2", "fma", "f16c"}
    avx512 = avx2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
    needs = {
        "avx2": avx2,
        "avxvnni": avx2 | {"avxvnni"},
        "avx512": avx512,
        "avx512vnni": avx512 | {"avx512vnni"},
        "avx512bf16": avx512 | {"avx512vnni", "avx512bf16"},
        "neon": {"asimd"},
    }
    info = json.loads(run_script("import json; print(json.dumps(gemmkit.info()))"))
    found = set(info["available_isas"]) & set(needs)
    if sys.platform != "linux":  # Elsewhere py-cpuinfo knows neither of these.
        found -= {"avxvnni", "avx512bf16"}
    assert found == {n for n in needs if needs[n] <= flags}
    is_m2_or_m3 = info["cpu_profile"] == "apple" and info["available_isas"][-1] == "neoni8mm"
    assert info["isa"] == ("neondot" if is_m2_or_m3 else info["available_isas"][-1])
