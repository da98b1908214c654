"""The files of a plan: its table, its figure, its source list and its report."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.observing.outputs import PLAN_COLUMNS
from hifrac.observing.proposal import Proposal
from hifrac.observing.source_lists import SUFFIXES, check_source_list, write_source_list
from hifrac.progress import notes
from hifrac.report.figure_files import drawn_by_us
from hifrac.report.folder import check_folder, staged_report
from hifrac.tables.atomic import Staging, check_destination, is_stream, refuse_overwriting, staged
from hifrac.tables.large import StoredRows
from hifrac.tables.memory import Catalog
from hifrac.tables.writing import write_table

FIGURE_SUFFIXES = (".png", ".pdf")
TARGETS_FILE, FIELDS_FILE = "targets.csv", "fields.csv"
SOURCES_FILES = {kind: f"sources{suffix}" for kind, suffix in SUFFIXES.items()}
REPORT_FILES = ("report.html", TARGETS_FILE, FIELDS_FILE, *SOURCES_FILES.values())


@dataclass(frozen=True)
class PlanFiles:
    table: str | os.PathLike | None
    figure_stem: Path | None
    report: Path | None
    source_list: str | os.PathLike | None


def check_files(
    catalog: Catalog,
    output: str | os.PathLike | None,
    figure: str | os.PathLike | bool,
    report: str | os.PathLike | None,
    source_list: str | os.PathLike | None,
    names: str | None,
    chooses: bool,
) -> PlanFiles:
    given = {"--report": report, "--source-list": source_list, "--names": names}
    for option, value in (given | {"--figure": None if isinstance(figure, bool) else figure}).items():
        if value is not None and not chooses:
            raise HifracError(f"{option} is for chosen targets, so it needs --hours or --detections.")
    folder = None if report is None else check_folder(report, [catalog], REPORT_FILES, "--report")
    if source_list is not None:
        check_source_list(source_list)
        check_destination(source_list)
        refuse_overwriting(source_list, [catalog])
    return PlanFiles(output, _figure_stem(figure, output) if chooses else None, folder, source_list)


def write_files(
    files: PlanFiles,
    loaded: LoadedCatalog,
    new_columns: StoredRows,
    proposal: Proposal | None,
    summary: str,
    provenance: Mapping[str, str],
) -> None:
    """All of them, or none. A forecast for every row has no `proposal`."""
    with ExitStack() as stack:
        if files.report is None or proposal is None:
            staging = stack.enter_context(staged(files.table or files.figure_stem or files.source_list or ""))
        else:
            stage, staging = stack.enter_context(staged_report(files.report, "plan", [loaded.catalog]))
            _write_report(stage, proposal, summary, provenance)
        if proposal is not None and files.figure_stem is not None:
            from hifrac.report.plan_figures import yield_figure
            from hifrac.report.style import stage_figure

            drawn = yield_figure(proposal.curve, proposal.budget_hours, proposal.telescope.name)
            stage_figure(drawn, files.figure_stem, staging)
        if proposal is not None and files.source_list is not None:
            write_source_list(staging.file(files.source_list), proposal.pointings)
        if files.table is not None:
            _discard_earlier_figure(files.table, staging)
            new, rows = (new_columns, None) if proposal is None else (new_columns.whole, proposal.targets.rows)
            loaded.write(staging.file(files.table), PLAN_COLUMNS, new, provenance, rows)
    if files.figure_stem is not None:
        notes.info("Plotted yield against hours in %s.png and .pdf", files.figure_stem)


def _write_report(folder: Path, proposal: Proposal, summary: str, provenance: Mapping[str, str]) -> None:
    from hifrac.report.plan_page import write_plan_page

    proposal.loaded.write(folder / TARGETS_FILE, PLAN_COLUMNS, proposal.new_columns, provenance, proposal.targets.rows)
    if proposal.fields is not None:
        write_table(folder / FIELDS_FILE, proposal.fields)
    if proposal.telescope.source_list is not None:
        write_source_list(folder / SOURCES_FILES[proposal.telescope.source_list], proposal.pointings)
    write_plan_page(folder, proposal, summary.splitlines(), provenance)


def _stem_beside(output: str | os.PathLike) -> Path:
    beside = Path(os.fspath(output).removesuffix(".gz")).expanduser()
    return beside.with_name(f"{beside.stem}_yield")


def _discard_earlier_figure(output: str | os.PathLike, staging: Staging) -> None:
    """The figure of a table that is replaced would pass for the new table's."""
    if Path(output).expanduser().is_file():
        for path in drawn_by_us(_stem_beside(output)):
            staging.discard(path)


def _figure_stem(figure: str | os.PathLike | bool, output: str | os.PathLike | None) -> Path | None:
    if isinstance(figure, bool):
        return None if not figure or output is None or is_stream(output) else _stem_beside(output)
    path = Path(figure).expanduser()
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise HifracError(f"--figure takes a name that ends in .png or .pdf, and writes both; got {figure}.")
    check_destination(path)
    return path.with_suffix("")
