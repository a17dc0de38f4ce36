"""The headline figures stand once, in docs/speed.csv."""

import shutil

import pytest
from bench import headline

PAGES = ("README.md", "docs/performance.md")
RESULTS = "suite,op,dtype,batch,m,n,k,layout,timing,ratio\n" + "".join(
    f"large,matmul,f32,1,900,900,900,nn,{timing},{2 * factor}\n"
    f"large,matmul,f64,1,800,700,600,nt,{timing},{0.125 * factor}\n"
    f"single,matmul,f32,1,5,6,7,nn,{timing},1\n"
    f"stacked,matmul,f32,9,5,6,7,nn,{timing},9\n"
    f"half,matmul,f16,1,5,6,7,nn,{timing},100\n"
    for timing, factor in (("program", 1), ("loop", 8))
)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    for name in PAGES:
        shutil.copy(headline.ROOT / name, tmp_path / name)
    (tmp_path / headline.SUMMARY).write_text(
        "timing,suite,cases,geomean,worst,worst_case\nloop,large,9,7,7,old\n"
        "program,small,1,32,32,f32 2x2x2 nn\nloop,small,1,32,32,f32 2x2x2 nn\n"
    )
    monkeypatch.setattr(headline, "ROOT", tmp_path)
    return tmp_path


def test_the_pages_and_the_chart_are_current():
    summary = headline.read_summary(headline.ROOT / headline.SUMMARY)
    chart = (headline.ROOT / headline.CHART).read_text("utf-8")
    for name, table in headline.tables(summary).items():
        assert table in (headline.ROOT / name).read_text("utf-8"), "run: python -m bench.headline"
    charted = [x for x in summary if x.timing == "program" and x.suite not in headline.OTHER_TYPES]
    assert charted and all(
        f">{x.title}<" in chart and f">{x.geomean:.2f}<" in chart for x in charted
    )


def test_results_replace_their_suites_everywhere(checkout):
    (checkout / "results.csv").write_text(RESULTS)
    assert headline.main([str(checkout / "results.csv")]) == 0
    readme, performance = ((checkout / name).read_text("utf-8") for name in PAGES)
    assert "| Small | Large | All of these | Random shapes |\n" in readme
    assert "| In a program | 32.00 | 0.50 | 2.00 | 3.00 |\n" in readme
    assert "| In a loop | 32.00 | 4.00 | 8.00 | 3.00 |\n\n" in readme
    assert "| Large | 2 | 0.50 | 0.12 `f64 800x700x600 C/F/C` | 4.00 | 1.00 `f64" in performance
    assert "| Half precision | 1 | 100.00 |" in performance
    assert "\nloop,random,2,3.0,1.0,f32 5x6x7 C/C/C\n" in (checkout / headline.SUMMARY).read_text()
    assert ">Random shapes<" in (checkout / headline.CHART).read_text("utf-8")


def test_a_case_that_was_not_raced_changes_nothing(checkout, capsys):
    (checkout / "results.csv").write_text(RESULTS.replace(",0.125", ","))
    assert headline.main([str(checkout / "results.csv")]) == 1
    assert "f64 800x700x600 C/F/C has no ratio" in capsys.readouterr().err
    assert "large,9,7,7,old" in (checkout / headline.SUMMARY).read_text()
