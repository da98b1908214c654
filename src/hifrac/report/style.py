"""Give every figure the same look, and save it as PNG and PDF.

To draw one, decorate a function with `@styled`, start it with `panel_grid`, and pass what it returns to `save_figure`.
"""

import warnings
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from hifrac.models.mixture import LOG_MHI_LABEL
from hifrac.report.folder import FIGURE_CREATOR, figure_files
from hifrac.report.page import Picture
from hifrac.tables.atomic import Staging, staged

# These colours, after Okabe and Ito, are distinct in print and to colour-blind readers.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#E69F00", "#555555")
BLUE, ORANGE, GREEN, PINK, SKY, AMBER, GREY = PALETTE
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": "--"}
MAX_POINTS_PER_PANEL = 10_000
PAGE_WIDTH_IN = 7.1
COLUMN_WIDTH_IN = 3.5
LOG_MHI = LOG_MHI_LABEL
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


def escape_mathtext(text: str) -> str:
    """Return a user's text as a label, in which no dollar sign is read as mathematics."""
    return text.replace("$", r"\$")


def panel_grid(n: int = 1, columns: int = 3, aspect: float = 0.85, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure with `n` axes, as wide as a journal's page, or as its column if there is only one.

    `aspect` is a panel's height over its width, and `shared` takes matplotlib's `sharex` and `sharey`.
    """
    columns = min(columns, n)
    rows = ceil(n / columns)
    width_in = COLUMN_WIDTH_IN if n == 1 else PAGE_WIDTH_IN
    figure = Figure(figsize=(width_in, rows * aspect * width_in / columns + 0.2), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    # Where the last row is short, the panels above its gaps get the tick labels.
    for index in range(n, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:n]


@styled
def stage_figure(figure: Figure, stem: Path, staging: Staging) -> bytes:
    """Write STEM.png and STEM.pdf through `staging`, and return the PNG's bytes."""
    png, pdf = map(staging.file, figure_files(stem))
    figure.savefig(png, format="png", metadata={"Software": FIGURE_CREATOR}, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine(None)  # It is laid out already, and that is half of the time.
    figure.savefig(pdf, format="pdf", metadata={"Creator": FIGURE_CREATOR, "CreationDate": None})
    return png.read_bytes()


def save_figure(figure: Figure, stem: Path, caption: str) -> Picture:
    """Write STEM.png and STEM.pdf, and return the picture for a page."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with staged(stem) as staging:
        return Picture(stage_figure(figure, stem, staging), caption, figure.get_figwidth() / PAGE_WIDTH_IN)


def save_figure_with_user_text(figure: Figure, stem: Path, caption: str) -> Picture:
    """Save a figure without warning of letters that its font lacks, since the page's own text shows them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return save_figure(figure, stem, caption)
