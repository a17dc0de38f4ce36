"""`python -m gemmkit run` against plain `python`."""

import json
import os
import py_compile
import re
import signal
import sys
import textwrap
import zipapp
from pathlib import Path

import numpy as np
import pytest
from api_helpers import python

import gemmkit as gk

RUN = ("-m", "gemmkit", "run")

# Prints what a program can see of how it was started.
OBSERVER = """
import sys
loaded, names = sorted(sys.modules), list(globals())
import json, os, signal, traceback
seen = {
    name: repr(globals().get(name, "absent"))
    for name in ("__name__", "__file__", "__cached__", "__package__", "__doc__")
}
seen.update(
    spec=__spec__ and [__spec__.name, __spec__.origin],
    loader=getattr(__loader__, "__name__", type(__loader__).__name__),
    builtins=type(__builtins__).__name__,
    is_main=vars(sys.modules["__main__"]) is globals(),
    argv=sys.argv,
    orig_argv=sys.orig_argv[1:],
    path=sys.path,
    flags=[str(sys.flags), sys.warnoptions, sys._xoptions, sys.stdout.write_through],
    executable=sys.executable,
    environment={k: v for k, v in os.environ.items() if k != "PYTHONPATH"},
    interrupt=str(signal.getsignal(signal.SIGINT)),
    has_numpy="numpy" in loaded,
    start={"loaded": loaded, "names": names, "stack": traceback.format_stack()},
)
print(json.dumps(seen))
"""

COMMANDS = {
    "script": ["app/job.py", "-m", "--report", "--", "-h", "two words", ""],
    "compiled": ["job.pyc"],
    "module": ["-m", "app.job", "-c", "x"],
    "package": ["-m", "app"],
    "code": ["-c", OBSERVER, "-m", "x"],
    "folder": ["app", "x"],
    "zip": ["app.pyz", "x"],
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prögrams and more")
    (folder / "app").mkdir()
    for name in ("job.py", "__main__.py"):
        (folder / "app" / name).write_text(OBSERVER)
    zipapp.create_archive(folder / "app")
    py_compile.compile(folder / "app" / "job.py", folder / "job.pyc")
    return folder


def both(*command, flags=(), **options):
    runs = (python(*flags, *launcher, *command, **options) for launcher in ((), RUN))
    return [(done.returncode, done.stdout, done.stderr) for done in runs]


def observe(*command, **options):
    runs = both(*command, **options)
    assert [(status, errors) for status, _, errors in runs] == [(0, "")] * 2
    return [json.loads(printed) for _, printed, _ in runs]


def write(folder, code):
    (folder / "job.py").write_text(textwrap.dedent(code))
    return folder / "job.py"


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_program_starts_as_under_python(programs, command):
    plain, ours = observe(*command, cwd=programs)
    assert ours == plain


@pytest.mark.parametrize("flags", ["-OO -s -B", "-u -W error -X utf8 -X faulthandler"])
def test_the_flags_of_the_interpreter_stay(programs, flags):
    plain, ours = observe("app/job.py", flags=flags.split(), cwd=programs)
    assert ours == plain


@pytest.mark.parametrize("launcher", ["-Om gemmkit", "-Omgemmkit", "-O -mgemmkit"])
def test_flags_may_share_a_dash(launcher):
    code = "import sys; print(sys.flags.optimize, 'numpy' in sys.modules)"
    assert python(*launcher.split(), "run", "-c", code).stdout == "1 False\n"


def test_another_package_keeps_its_own_run_command(tmp_path):
    (tmp_path / "mgemmkit").mkdir()
    (tmp_path / "mgemmkit" / "__init__.py").write_text("import gemmkit")
    (tmp_path / "mgemmkit" / "__main__.py").write_text("print('mine')")
    assert python("-m", "mgemmkit", "run", "-c", "", cwd=tmp_path).stdout == "mine\n"


def test_the_c_locale_is_coerced_as_under_python(programs):
    plain, ours = observe("app/job.py", cwd=programs, LC_ALL="", LC_CTYPE="C")
    assert ours == plain


@pytest.mark.parametrize(
    ("flag", "kind"),
    [*(("-E", kind) for kind in COMMANDS), ("-I", "script"), ("-I", "folder"), ("-S", "script")],
)
def test_flags_that_ignore_the_hook_change_only_the_stack_and_the_modules(programs, flag, kind):
    paths = os.pathsep.join(str(Path(module.__file__).parents[1]) for module in (gk, np))
    plain, ours = observe(*COMMANDS[kind], flags=[flag], cwd=programs, PYTHONPATH=paths)
    del plain["start"], ours["start"]
    assert ours == plain


def test_a_program_on_standard_input():
    plain, ours = observe("-", "x", input=OBSERVER)
    assert ours == plain


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("def fail(): raise KeyError('x')\nimport numpy; fail()", 1),
        ("import numpy; numpy.ones((2, 3)) @ numpy.ones((2, 3))", 1),
        ("import warnings; warnings.warn('x', stacklevel=2)", 0),
        ("x = (", 1),
        ("raise SystemExit('words')", 1),
        ("raise SystemExit(7)", 7),
        ("import os; os._exit(3)", 3),
        ("raise KeyboardInterrupt", 0xC000013A if sys.platform == "win32" else -signal.SIGINT),
    ],
)
def test_tracebacks_and_exit_statuses(tmp_path, code, status):
    plain, ours = both(write(tmp_path, code))
    assert ours == plain
    assert ours[0] == status


def test_a_missing_module_or_main(tmp_path):
    for command in (["-m", "missing"], [tmp_path]):
        plain, ours = both(*command)
        assert ours == plain


@pytest.mark.parametrize("flags", [[], ["-I"]])
def test_work_that_outlives_the_last_line(tmp_path, flags):
    script = write(
        tmp_path,
        """
        import atexit, concurrent.futures, pickle, sys, threading
        done = []
        def job(i):
            return i * i
        def later():
            threading.main_thread().join()
            print("thread", pickle.loads(pickle.dumps(job))(3))
        if __name__ == "__main__":
            atexit.register(lambda: print("exit", sorted(done), sys.modules["__main__"].job(2)))
            threading.Thread(target=later).start()
            pool = concurrent.futures.ProcessPoolExecutor(1)
            for i in range(8):
                pool.submit(job, i).add_done_callback(lambda f: done.append(f.result()))
        """,
    )
    plain, ours = both(script, flags=flags)
    assert ours == plain == (0, "thread 9\nexit [0, 1, 4, 9, 16, 25, 36, 49] 4\n", "")


@pytest.mark.parametrize("flags", [[], ["-I"]])
def test_variables_set_before_importing_numpy_take_effect(flags):
    code = """if True:
        import os
        os.environ.update(OPENBLAS_NUM_THREADS="1", GEMMKIT_NUM_THREADS="3", GEMMKIT_STRICT="1")
        import numpy, threadpoolctl, gemmkit
        pools = {x["internal_api"]: x["num_threads"] for x in threadpoolctl.threadpool_info()}
        print(pools.get("openblas", 1), pools["gemmkit"], gemmkit.get_strict())
    """
    plain, ours = both("-c", code, flags=flags, OPENBLAS_NUM_THREADS="2")
    assert ours == plain == (0, "1 3 True\n", "")


def test_the_users_sitecustomize_and_modules_are_not_hidden(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import numpy; MINE = 5")
    for name in ("argparse.py", "signal.py"):
        (tmp_path / name).write_text("MINE = 6")
    script = write(
        tmp_path,
        """
        import argparse, sys
        mine = sys.modules["sitecustomize"]
        print(mine.MINE, argparse.MINE, mine.numpy.ones(2) @ mine.numpy.ones(2))
        """,
    )
    done = python(*RUN, "--report", script, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert done.stdout == "5 6 2.0\n"
    assert done.stderr.startswith("gemmkit: 1 product in")


@pytest.mark.parametrize(
    ("launcher", "imports"),
    [
        (RUN, "numpy"),
        (RUN, "gemmkit, numpy"),
        (RUN, "numpy.linalg"),
        (("-I", *RUN), "numpy"),
        (("-m", "cProfile", "-o", os.devnull, *RUN), "numpy"),
    ],
)
def test_the_report_counts_the_products_of_the_program(tmp_path, launcher, imports):
    script = write(tmp_path, f"import {imports}; numpy.ones((5, 3, 3)) @ numpy.ones(3)")
    done = python(*launcher, "--report", script)
    assert (done.returncode, done.stdout) == (0, "")
    rows = r"gemmkit: 1 product in .* s in all\n  @ +1 +[\d.]+ s\n"
    rows += r"(gemmkit: .* matrix unit.*\n(  .*\n)?)?"  # On a Mac.
    assert re.fullmatch(rows + r"gemmkit: this report cannot see compiled code .*\n", done.stderr)


def test_a_report_without_numpy_and_a_warning_appear_once():
    assert python(*RUN, "--report", "-c", "").stderr.startswith("gemmkit: 0 products in 0.000 s")
    assert python(*RUN, "-c", "import numpy", GEMMKIT_KC="x").stderr.count("GEMMKIT_KC") == 1


@pytest.mark.parametrize("flags", [[], ["-I"]])
def test_workers_have_the_bits_of_their_parent(tmp_path, flags):
    script = write(
        tmp_path,
        """
        import multiprocessing, zlib
        import numpy as np
        a, b = np.random.default_rng(0).standard_normal((2, 30, 700))
        at_import = a @ b.T
        def job():
            return zlib.crc32(at_import), zlib.crc32(a @ b.T)
        if __name__ == "__main__":
            methods = multiprocessing.get_all_start_methods()  # Before joblib adds its own.
            import gemmkit, joblib
            results = {job(), *joblib.Parallel(2)([joblib.delayed(job)()])}
            for method in methods:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    results.add(pool.apply(job))
            strict = zlib.crc32(gemmkit.matmul(a, b.T, strict=True))
            print(results == {(strict, strict)}, zlib.crc32(np.dot(a, b.T)) == strict)
        """,
    )
    done = python(*flags, "-W", "ignore", *RUN, "--report", "--strict", script)
    assert done.stdout == "True True\n", done.stderr
    assert done.stderr.startswith("gemmkit: 3 products ")


def test_a_python_without_gemmkit_says_so():
    done = python(*RUN, "-c", "import sys; sys.modules['gemmkit'] = None; import numpy")
    assert done.returncode == 0
    assert f"gemmkit: {sys.executable} keeps NumPy's own products: " in done.stderr
