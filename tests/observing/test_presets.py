"""The manual's tables of instruments, and the help, say what the files say."""

import inspect
import re
from pathlib import Path

import pytest

import hifrac
from benchmarks.forecast_check import mightee_limit
from hifrac.observing.instruments import BLIND_SURVEYS, TELESCOPES, FixedDepth, Telescope, load_survey, load_telescope

MANUAL = (Path(__file__).parents[2] / "docs" / "telescopes.md").read_text("utf-8")


def row(name, *cells):
    return "| " + " | ".join([f"`{name}`", *(c if isinstance(c, str) else f"{c:.3g}" for c in cells)]) + " |\n"


def span(ends, style="g"):
    return " to ".join(format(end, style) for end in ends).replace("-", "−")


def telescope_row(name):
    t = load_telescope(name)
    overhead = f"{t.overhead_minutes:g} min" + (f" + {t.overhead_fraction:.0%}" if t.overhead_fraction else "")
    reach = span(t.dec_range_deg, "+g"), span(t.band_mhz)
    minutes = span((t.min_minutes, t.max_minutes))
    return row(
        name, t.sefd_jy, t.antennas, t.efficiency, t.beam_arcmin, t.primary_beam_arcmin or "", *reach, overhead, minutes
    )


def survey_row(name):
    s = load_survey(name)
    sky = "its footprint"
    if s.area_deg2:
        sky = f"{s.area_deg2:,.0f} deg², {s.sky_share:.0%} of {span(s.dec_range_deg, '+g')}"
    return row(name, s.rms_mjy, s.channel_kms, s.beam_arcmin, sky, span(s.band_mhz, ".0f"))


@pytest.mark.parametrize("name", [*TELESCOPES, *BLIND_SURVEYS])
def test_the_manual_gives_each_presets_figures_and_source(name):
    load, figures = (load_telescope, telescope_row) if name in TELESCOPES else (load_survey, survey_row)
    preset = load(name)
    assert "not stated" not in (preset.source, preset.confidence)
    assert figures(name) in MANUAL
    assert row(name, preset.source, preset.confidence) in MANUAL


@pytest.mark.parametrize("name", TELESCOPES)
def test_the_manual_gives_each_sites_interference(name):
    t = load_telescope(name)
    ranges = (", ".join(f"{low:g}–{high:g}" for low, high in each) for each in (t.interference_mhz, t.intermittent_mhz))
    assert row(name, *ranges).rstrip() in MANUAL


@pytest.mark.parametrize("function", [hifrac.plan, hifrac.stack])
def test_the_help_names_every_preset_and_no_other(function):
    def description(parameter):
        return " ".join(re.search(rf"(?m)^{parameter} : .*\n((?:    .*\n)+)", inspect.getdoc(function))[1].split())

    def quoted(text):
        return re.findall(r'"([^"]+)"', text)

    dishes, arrays = map(quoted, description("telescope").split("an array"))
    assert dishes == [name for name in TELESCOPES if not load_telescope(name).is_array]
    assert arrays == [name for name in TELESCOPES if load_telescope(name).is_array]
    assert quoted(description("survey")) == list(BLIND_SURVEYS)


def test_mightee_has_its_published_limit():
    assert mightee_limit(300, 0.07) == pytest.approx(8.5, abs=0.1)


def test_the_manual_gives_every_key():
    keys = {*Telescope.model_fields, *FixedDepth.model_fields}
    assert {key for key in keys if f"{key}:" not in MANUAL and f"`{key}`" not in MANUAL} == set()
