"""One look for every figure. Decorate a drawing function with `@styled`, and start it with `panels`."""

import warnings
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from hifrac.models import showing
from hifrac.report.figure_files import CREATOR, figure_files
from hifrac.report.page import Picture
from hifrac.tables.atomic import Staging, staged

# After Okabe and Ito: distinct in print and to colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, AMBER, GREY = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#555555",
)  # fmt: skip
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, AMBER, GREY)
PAGE_WIDTH_IN = 7.1
COLUMN_WIDTH_IN = 3.5
LOG_MHI = showing.LOG_MHI
LOG_MSTAR = r"$\log(M_\star/M_\odot)$"
LOG_GS = r"$\log(M_\mathrm{HI}/M_\star)$"

_SETTINGS: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=PALETTE),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}

Drawing = TypeVar("Drawing", bound=Callable[..., Any])


def styled(draw: Drawing) -> Drawing:
    """Apply our settings while `draw` runs, leaving the caller's own matplotlib settings alone."""
    return mpl.rc_context(_SETTINGS)(draw)


def literal(text: str) -> str:
    """A user's text as a label, with no dollar sign read as mathematics."""
    return text.replace("$", r"\$")


def panels(n: int = 1, columns: int = 3, aspect: float = 0.85, **shared: Any) -> tuple[Figure, list[Axes]]:
    """`n` axes in a grid, a page wide, or a column wide for one. `aspect` is a panel's height over width."""
    columns = min(columns, n)
    rows, width = ceil(n / columns), COLUMN_WIDTH_IN if n == 1 else PAGE_WIDTH_IN
    figure = Figure(figsize=(width, rows * aspect * width / columns + 0.2), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for index in range(n, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:n]


@styled
def stage_figure(figure: Figure, stem: Path, staging: Staging) -> bytes:
    """Stage STEM.png and STEM.pdf, and return the former."""
    png, pdf = map(staging.file, figure_files(stem))
    figure.savefig(png, format="png", metadata={"Software": CREATOR}, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine(None)  # It is laid out already, and that is half of the time.
    figure.savefig(pdf, format="pdf", metadata={"Creator": CREATOR, "CreationDate": None})
    return png.read_bytes()


def save_figure(figure: Figure, stem: Path, caption: str) -> Picture:
    """Write STEM.png and STEM.pdf, and return the picture for a page."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with staged(stem) as staging:
        return Picture(stage_figure(figure, stem, staging), caption, figure.get_figwidth() / PAGE_WIDTH_IN)


def save_with_any_letters(figure: Figure, stem: Path, caption: str) -> Picture:
    """For a figure with a user's text. The page's own text has the letters that the font lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return save_figure(figure, stem, caption)
