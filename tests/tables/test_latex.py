import re
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import hifrac
from benchmarks.simulated import EXAMPLES
from hifrac.tables.arrow import described_field
from hifrac.tables.latex import MAX_LATEX_ROWS, escape_latex
from hifrac.tables.writing import write_table

NAMES = ["[a]&b_c%#$", "*\\input{x}~^", "Zoë Ångström α² ☉", "星系", 'a--b <"|">', "two\nlines", "^^5cend"]


def data_rows(path):
    body = path.read_text("ascii").split("\\startdata\n")[1].split("\n\\enddata")[0]
    return [row.split(" & ") for row in body.split(" \\\\\n")]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("NGC_4569 & 5%", r"NGC\_4569 \& 5\%"),
        ("\\x{}", r"$\backslash$x$\{$$\}$"),
        ("Zoe\u0308 Δα", r"Zo\"{e} $\Delta$$\alpha$"),
        ("星", "{[}U+661F{]}"),
        ("J12--3", "J12-{}-3"),
    ],
)
def test_text_is_escaped(text, latex):
    assert escape_latex(text) == latex


@given(st.text(st.characters() | st.sampled_from("\\{}$&#^_%~")))
def test_no_text_leaves_a_special_character_bare(text):
    latex = escape_latex(text)
    assert latex.isascii()
    assert latex.isprintable()
    bare = re.sub(r"\\.|\$[^$]+\$", "", latex)
    assert not set(bare) & set("$&#^_%~")
    assert bare.count("{") == bare.count("}")


def test_main_columns_are_written_with_their_intervals(tmp_path):
    fields = [("name", pa.string()), described_field("m_p50", pa.float64(), "Mass_1", "kg", "$m$")]
    schema = pa.schema([*fields, *((name, pa.float64()) for name in ("m_p16", "m_p84", "other"))])
    write_table(
        path := tmp_path / "t.tex", pa.table([["a_1", None], [9.514, None], [9.3, 1], [9.6, 2], [1, 2]], schema)
    )
    assert data_rows(path) == [[r"a\_1", "$9.51^{+0.09}_{-0.21}$"], [r"\nodata", r"\nodata"]]
    assert r"(2) m\_p50: Mass\_1, with its 68\% interval." in path.read_text()


def test_a_long_table_is_refused_and_an_earlier_one_kept(tmp_path):
    write_table(path := tmp_path / "t.tex", pa.table({"n": np.arange(MAX_LATEX_ROWS)}))
    with pytest.raises(hifrac.HifracError, match="at most 1,000 rows"):
        write_table(path, pa.table({"n": np.arange(MAX_LATEX_ROWS + 1)}))
    assert (len(data_rows(path)), list(tmp_path.iterdir())) == (MAX_LATEX_ROWS, [path])


def test_an_input_cannot_bring_its_own_heading(tmp_path):
    schema = pa.schema([described_field("z", pa.float64(), "", latex_heading=r"\evil"), ("log_mstar", pa.float64())])
    parquet.write_table(pa.table([[0.03], [9.5]], schema), tmp_path / "in.parquet")
    hifrac.predict(tmp_path / "in.parquet", tmp_path / "out.tex")
    assert "evil" not in (tmp_path / "out.tex").read_text()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Each command's, for galaxies with awkward names."""
    folder, table = tmp_path_factory.mktemp("latex"), hifrac.read(EXAMPLES / "survey_simulated.csv")[:60]
    table.add_column(np.resize(NAMES, len(table)), 0, name="my_name & #")
    hifrac.predict(table, folder / "predict.tex")
    hifrac.match(table, folder / "match.tex", hi_catalog=table[::2]["ra", "dec", "z", "log_mhi"], position_error=5)
    hifrac.plan(table, folder / "plan.tex", telescope="gbt", hours=2, ignore_hi=True, figure=False)
    hifrac.evaluate(table, folder, table_format="tex")
    hifrac.census(table, folder / "totals", by="my_name & #", volume=1e4, table_format="tex", draws=100)
    hifrac.stack(table, folder / "stack.tex", telescope="gbt", hours=5, by="my_name & #", draws=100)
    return sorted(folder.rglob("*.tex"))


def test_every_command_writes_whole_rows(tables):
    assert len(tables) == 9
    for path in tables:
        n_columns = len(re.search(r"\\begin\{deluxetable\*\}\{(\w+)\}", path.read_text())[1])
        assert {len(row) for row in data_rows(path)} == {n_columns}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_they_compile_with_aastex(tables):
    if subprocess.run(["kpsewhich", "aastex631.cls"], capture_output=True, check=False).returncode:
        pytest.skip("needs AASTeX")
    folder, inputs = tables[0].parent, "\n".join(rf"\input{{{path}}}\clearpage" for path in tables)
    (folder / "paper.ltx").write_text(
        f"\\documentclass{{aastex631}}\n\\begin{{document}}\nText.\n{inputs}\n\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.ltx"], cwd=folder, input=b"", capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout[-2000:]
