"""Every code sample of the manual runs, and every link leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gemmkit

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), ROOT / "bench" / "README.md", *ROOT.glob("docs/*.md")])
LAPACK_PAGE = ROOT / "docs" / "lapack.md"  # test_lapack_recipe.py runs its samples.
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CC = os.environ.get("CC", "cc")
needs_unix = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which(shlex.split(CC)[0]),
    reason="the samples are for Linux with a C compiler",
)

# These build the project or run its tests, which .ci/run does. Here they are left out.
LEFT_OUT = ("cmake", "pip", "pytest")
# Flags that keep a command that measures short.
HURRY = {"gemmkit-tune": "--time-budget 1"}
# What the samples take for the reader's own files.
READERS_FILES = {
    "script.py": "import numpy as np\n\nassert np.ones(3) @ np.ones(3) == 3\n",
    "package/module.py": "import script\n",
    # A BLAS whose product is wrong, and a program that succeeds only with gemmkit's in front.
    "blas.c": "void cblas_dgemm(void) {}\nint other_routine(void) { return 0; }\n",
    "program.c": """
        void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*,
                         int, double, double*, int);
        int other_routine(void);
        int main(void) {
          double a = 2, b = 3, c = 0;
          cblas_dgemm(101, 111, 111, 1, 1, 1, 1, &a, 1, &b, 1, 0, &c, 1);
          return c != 6 || other_routine();
        }
    """,
}


def samples(page, language):
    return [code for name, code in BLOCK.findall(page.read_text("utf-8")) if name == language]


def pages_with(language):
    found = [page for page in PAGES if samples(page, language) and page != LAPACK_PAGE]
    assert found
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def write_command(folder, name, body):
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder with the reader's files, and returns what it printed."""
    for name, text in READERS_FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    environment = {
        **os.environ,
        "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}",
        **dict.fromkeys(("LIBRARY_PATH", "LD_LIBRARY_PATH"), str(tmp_path)),
    }

    def run(*command, quietly=True):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and not (quietly and done.stderr), done.stdout + done.stderr
        return done.stdout

    return run


@pages_with("python")
def test_python_samples_run_as_one_script(page, run, tmp_path):
    (tmp_path / "samples.py").write_text("\n".join(samples(page, "python")), "utf-8")
    run(sys.executable, "samples.py")


@needs_unix
@pages_with("c")
def test_c_samples_print_what_they_say(page, run, tmp_path):
    library = Path(gemmkit.get_library())
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{gemmkit.get_include()}"]
    for sample in samples(page, "c"):
        (tmp_path / "app.c").write_text(sample)
        run(*shlex.split(CC), *flags, "app.c", library, f"-Wl,-rpath,{library.parent}")
        printed = run("./a.out")
        assert all(line in printed for line in re.findall(r"/\* prints (.*?) \*/", sample))


@needs_unix
@pages_with("sh")
def test_shell_samples_run_as_one_script(page, run, tmp_path):
    commands, python = tmp_path / "bin", shlex.quote(sys.executable)
    commands.mkdir()
    write_command(commands, "python", f'exec {python} "$@"')
    for name in LEFT_OUT:
        write_command(commands, name, "true")
    scripts = re.findall(
        r'^(gemmkit-\S+) = "(.+):(.+)"', (ROOT / "pyproject.toml").read_text(), re.M
    )
    for name, module, function in scripts:
        code = f"import sys, {module}; sys.exit({module}.{function}())"
        write_command(commands, name, f'exec {python} -c "{code}" "$@" {HURRY.get(name, "")}')
    if programs := samples(page, "c"):
        (tmp_path / "app.c").write_text(programs[0])
        run(*shlex.split(CC), "-shared", "-fPIC", "blas.c", "-o", "libblas.so")
    # The shell's -e overlooks a failure on the left of &&.
    script = "".join(samples(page, "sh")).replace(" && ", "; ")
    run("sh", "-eu", "-c", script, quietly=False)


@pages_with("cmake")
def test_cmake_samples_are_lines_of_the_project_that_ci_builds(page):
    def plain(text):
        return re.sub(r"\((with_shared|app) | m(?=\))", "", text)

    project = plain((ROOT / "tests/native/consumer/CMakeLists.txt").read_text())
    assert all(line in project for line in plain("".join(samples(page, "cmake"))).splitlines())


def test_no_sample_is_in_a_language_that_nothing_runs():
    languages = {name for page in PAGES for name, _ in BLOCK.findall(page.read_text("utf-8"))}
    assert languages <= {"python", "c", "sh", "cmake", "json", "csv", "text", ""}


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*\]\(docs/(.+?)\)", prose(ROOT / "README.md"), re.MULTILINE))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
