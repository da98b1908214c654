import matplotlib as mpl
import numpy as np

from hifrac.models.mixture import Mixture
from hifrac.report import diagnostics
from hifrac.report.page import Notice, PageTable, Section, Verbatim, write_page
from hifrac.report.style import save_figure
from hifrac.validation.scores import score_galaxies


def test_text_stays_text(tmp_path):
    text = "<b>NGC & co</b>"
    blocks = [text, Notice(text), Verbatim(text, text), PageTable([text], [[text]], text)]
    write_page(tmp_path / "report.html", text, [Section(text, blocks)], text)
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;NGC &amp; co") == 11


def test_markdown_keeps_its_columns():
    assert PageTable(["a"], [["x|y"]]).markdown() == "| a |\n| --- |\n| x\\|y |\n"


def test_figures_show_limits_and_go_into_the_page(tmp_path):
    mixture = Mixture.gaussian(np.linspace(8, 10, 40), 0.3)
    truth = mixture.rvs(random_state=0)
    scores = score_galaxies(mixture, np.where(truth > 9, truth, np.nan), 9.0)
    settings = dict(mpl.rcParams)
    figure = diagnostics.parity_figure({r"$\odd$ name": scores})
    detections, limits, _ = figure.axes[0].lines
    assert np.isfinite(detections.get_xdata()).sum() == (truth > 9).sum()
    assert np.isfinite(limits.get_xdata()).sum() == (truth <= 9).sum()
    picture = save_figure(figure, tmp_path / "figures" / "parity", "Parity")
    write_page(tmp_path / "report.html", "Scores", [Section("Figures", [picture])])
    assert (tmp_path / "figures" / "parity.pdf").read_bytes().startswith(b"%PDF")
    assert 'src="data:image/png;base64,iVBOR' in (tmp_path / "report.html").read_text()
    assert mpl.rcParams["font.family"] == settings["font.family"]


def test_a_sample_of_limits_alone_can_be_drawn():
    mixture = Mixture.gaussian([9.0, 9.5], 0.3)
    scores = {"model": score_galaxies(mixture, np.nan, 9.2)}
    figures = [
        diagnostics.parity_figure(scores),
        diagnostics.reliability_figure(scores),
        diagnostics.pit_figure(scores),
        diagnostics.binned_figure(scores, {"known": np.array([1.0, 2]), "unknown": np.full(2, np.nan)}),
        diagnostics.intervals_figure(mixture, scores["model"]),
    ]
    assert [len(figure.axes) for figure in figures] == [1, 2, 1, 6, 1]
