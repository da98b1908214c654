"""The report's sections on the fits: accuracy, calibration, gas fractions, robustness and importance (section 3).

The sections come in the order of the page, and each one's function is followed by those of its tables and figures.
`figures` is the folder that figures are saved in. A section whose experiment was not run is None.
"""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hifrac.paper.config import COLOUR, DISTANCE_COLUMNS, PROXY, STELLAR_MASS
from hifrac.paper.experiments import BASE, SHUFFLED_PREFIX, noise_variant
from hifrac.paper.gas_fractions import STAND_IN_INPUTS
from hifrac.paper.learners import LearningCurves
from hifrac.paper.results import GOOD_PHOTOMETRY, MetricsKey, PaperResults
from hifrac.paper.sample_report import SPREAD_HEADER, column_label, spread_cells
from hifrac.report.page import Notice, PageTable, Section
from hifrac.report.scores import (
    METRIC_LABELS,
    binned_figure,
    error_bars,
    intervals_figure,
    parity_figure,
    pit_figure,
    reliability_figure,
    scores_table,
)
from hifrac.report.style import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    LOG_MSTAR,
    ORANGE,
    PINK,
    REFERENCE_LINE,
    SKY,
    panel_grid,
    save_figure,
    styled,
)
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.summary import Estimate, check_calibration, independent_difference

# MAE, RMSE and R², as the paper's Table 3 prints them.
TABLE_3_SCORES = {
    "dummy": ("0.137", "—", "—"),
    "gbt": ("0.069", "—", "—"),
    "vanilla": ("0.061", "0.304", "0.705"),
    "bnn": ("0.068", "0.282", "0.746"),
    "bnn-mean": ("0.075", "—", "0.685"),
}
POINT_METRICS = ("mae", "rmse", "r2")
ROBUSTNESS_METRICS = ("mae", "rmse", "nll")  # Section 2.16 reports the change in these.
MAX_INPUTS_IN_IMPORTANCE_FIGURE = 10
MODEL_COLOURS = {
    "dummy": "0.75",
    "linear": GREY,
    "gbt": GREEN,
    "vanilla": AMBER,
    "bnn": BLUE,
    "bnn-vi": PINK,
    "bnn-mean": SKY,
    "dbnn": "black",
    "hifrac": ORANGE,
}
QUICK_NOTICE = "This is a quick run, with only a few steps of training. It tests the pipeline: do not quote its scores."


def accuracy_section(results: PaperResults, figures: Path, quick: bool) -> Section:
    """Return the report's first section, with the scores of the main fits (section 3.1)."""
    on_test = _main_fit_keys(results)
    on_good_photometry = _main_fit_keys(results, variant=GOOD_PHOTOMETRY)
    on_validation = _main_fit_keys(results, split="validation")
    with_nll = (*POINT_METRICS, "nll")
    notices = [Notice(QUICK_NOTICE)] if quick else []
    return Section(
        "Accuracy",
        [
            *notices,
            "dummy is the training mean and linear is least squares; gbt is CatBoost. Each of the three gives every "
            "galaxy one scatter. vanilla is the deterministic network, with point scores only. bnn is the "
            "heteroscedastic network with Monte Carlo dropout, and bnn-vi has variational weights in its place. "
            "bnn-mean has no variance head, so its passes share one scatter, measured on validation rows. dbnn has "
            "decoupled heads. hifrac is our ensemble of mixture networks, which sees the same columns decorrelated, as "
            "ranks, and with filled values marked.",
            comparison_with_table_3(results),
            "Table 3 cannot be matched figure for figure. Its MAE column is not in dex: the authors' released "
            "predictions give 0.185 to 0.215. Its BNN was configured with distance and velocity as inputs, so it "
            "belongs beside paper+distance. Its Vanilla RMSE and R² are those of the released linear baseline.",
            _summary_table(results, on_test, POINT_METRICS, "Point scores with their intervals"),
            _summary_table(results, on_test, ("nll", "nll_gaussian", "crps"), "Proper scores with their intervals"),
            _summary_table(
                results, on_good_photometry, with_nll, "The same fits, scored on galaxies with good photometry alone"
            ),
            _summary_table(results, on_validation, with_nll, "Scores on the validation split"),
            save_figure(_errors_figure(results), figures / "errors", "Test errors, with 95% bootstrap intervals."),
        ],
    )


def comparison_with_table_3(results: PaperResults) -> PageTable:
    """Tabulate the test scores of the main fits, with the paper's own beside those that use its inputs."""
    rows = []
    for key in _main_fit_keys(results):
        summary = results.summaries[key]
        published = TABLE_3_SCORES.get(key.model, ()) if key.inputs == "paper" else ()
        scores = [_format_value(summary[metric]) for metric in (*POINT_METRICS, "nll")]
        coverages = [_format_value(summary[metric], ".1%") for metric in ("coverage68", "coverage95")]
        rows.append([key.inputs, key.model, " / ".join(published), *scores, *coverages])
    header = ["Inputs", "Model", "Table 3: MAE / RMSE / R²", "MAE", "RMSE", "R²", "NLL", "68% cover", "95% cover"]
    caption = "Scores for log M_HI on the test split, beside the paper's Table 3. Errors are in dex."
    return PageTable(header, rows, caption)


@styled
def _errors_figure(results: PaperResults) -> Figure:
    """Draw the test MAE and RMSE, with a row for each model and a marker for each input set."""
    all_models = list(dict.fromkeys(experiment.model for experiment in results.main_fits()))
    input_sets = results.config.input_sets
    figure, axes = panel_grid(2, aspect=0.9, sharey=True)
    for index, (inputs, marker) in enumerate(zip(input_sets, cycle("osD^v"))):
        models = [experiment.model for experiment in results.main_fits(inputs)]
        heights = [all_models.index(model) + _offset_in_row(index, len(input_sets), 0.6) for model in models]
        for ax, metric in zip(axes, ("mae", "rmse"), strict=True):
            values, errors = error_bars([results.summaries[MetricsKey(model, inputs)][metric] for model in models])
            ax.errorbar(values, heights, xerr=errors, fmt=marker, elinewidth=0.9, label=inputs)
            ax.set_xlabel(METRIC_LABELS[metric])
    axes[0].set_yticks(range(len(all_models)), all_models)
    axes[0].invert_yaxis()
    for ax in axes:
        ax.grid(axis="y", color="0.92")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(input_sets))
    return figure


def detailed_sections(results: PaperResults, figures: Path, illustrated_inputs: list[str]) -> list[Section]:
    """Return the other sections on the fits. Each of `illustrated_inputs` is an input set that gets its own figures."""
    # Noise leaves distances alone, and shuffling one of two copies of a distance tells nothing.
    optical_inputs = [
        inputs
        for inputs, input_set in results.config.input_sets.items()
        if set(input_set.columns) - set(DISTANCE_COLUMNS)
    ]
    sections = [
        _calibration_section(results),
        *(_input_set_section(results, inputs, figures) for inputs in illustrated_inputs),
        _gas_fractions_section(results),
        _sky_holdout_section(results),
        _noise_section(results, optical_inputs, figures),
        _ablations_section(results),
        _importance_section(results, optical_inputs, figures),
    ]
    return [section for section in sections if section is not None]


def _calibration_section(results: PaperResults) -> Section:
    """Tabulate each main fit's coverage gaps (section 2.15), and the two parts of its predicted scatter (eq. 9)."""
    rows = []
    for experiment, result in results.main_fits().items():
        if result.mixture is None:
            continue
        key = MetricsKey(experiment.model, experiment.inputs)
        row = [key.inputs, key.model]
        for nominal_percent in (68, 95):
            coverage = results.summaries[key][f"coverage{nominal_percent}"]
            gap_percent = Estimate(*(100 * np.array(coverage) - nominal_percent))
            row.append(f"{gap_percent:+z.1f}")
        row.append(f"{result.mixture.aleatoric_std().mean():.3f}")
        row.append(f"{result.mixture.epistemic_std().mean():.3f}")
        row.append("passes" if check_calibration(results.scores[key]).passed else "fails")
        rows.append(row)
    header = ["Inputs", "Model", "68% gap", "95% gap", "Aleatoric σ", "Epistemic σ", "Calibration test"]
    caption = (
        "Observed minus nominal coverage in percentage points, and the mean of each part of σ in dex. A model fails "
        "when a gap passes both three standard errors and 2.5 points (68%) or 1.5 points (95%), or when its mean PIT "
        "is as far from 0.5 as three standard errors and 0.02."
    )
    return Section("Calibration", [PageTable(header, rows, caption)])


def _input_set_section(results: PaperResults, inputs: str, figures: Path) -> Section:
    """Draw the learning curves, parity plots and calibration of the fits to one input set (sections 3.2 and 3.3)."""
    fits = {experiment.model: result for experiment, result in results.main_fits(inputs).items()}
    scores = {model: results.scores[MetricsKey(model, inputs)] for model in fits if model != "dummy"}
    curves = {model: result.curves for model, result in fits.items() if result.curves}
    # Calibration is drawn for the trees and networks that give a distribution, and not for the two baselines.
    mixtures = {model: result.mixture for model, result in fits.items() if result.curves and result.mixture is not None}
    pictures = []

    def add_figure(name: str, figure: Figure, caption: str) -> None:
        pictures.append(save_figure(figure, figures / f"{name}_{inputs}", caption))

    if curves:
        caption = (
            "Learning curves. The training loss is taken with dropout or weight noise, the validation loss without."
        )
        add_figure("learning", _learning_curves_figure(curves), caption)
    if scores:
        caption = "Test galaxies. A horizontal line of points is the galaxies whose inputs were all filled."
        add_figure("parity", parity_figure(scores), caption)
    if mixtures:
        featured = [model for model in ("bnn", "hifrac") if model in mixtures] or list(mixtures)[:1]
        example = featured[0]
        add_figure("intervals", intervals_figure(mixtures[example], scores[example]), f"The intervals of {example}.")
        probabilistic_scores = {model: scores[model] for model in mixtures}
        colours = [MODEL_COLOURS[model] for model in mixtures]
        add_figure("reliability", reliability_figure(probabilistic_scores, colours), "Reliability on the test split.")
        add_figure("pit", pit_figure(probabilistic_scores), "PIT histograms, with the 95% range of chance in grey.")
        caption = "Residuals, width and coverage in fifths of each quantity, with 95% intervals."
        add_figure("trends", _trends_figure(results, {model: scores[model] for model in featured}), caption)
    return Section(f"Fits to {inputs}", pictures)


@styled
def _learning_curves_figure(curves_by_model: dict[str, LearningCurves]) -> Figure:
    """Draw Figures 5 to 8: each model's training and validation loss, and the checkpoint that was kept."""
    figure, axes = panel_grid(len(curves_by_model), 4, aspect=0.95)
    for ax, (model, curves) in zip(axes, curves_by_model.items(), strict=True):
        steps = np.arange(1, len(curves.training) + 1)
        best_loss = curves.validation[curves.best_step]
        ax.plot(steps, curves.training, color=SKY, label="training")
        ax.plot(steps, curves.validation, color=BLUE, linewidth=0.9, label="validation")
        ax.plot(curves.best_step + 1, best_loss, "o", color=ORANGE, markersize=5, label="chosen checkpoint")
        ax.set(title=model, xlabel="Trees" if model == "gbt" else "Epoch", ylabel=METRIC_LABELS[curves.metric])
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if len(steps) > 10:
            # The high losses of the first 4% of the steps would flatten the rest, so they may run off the top.
            losses = np.array([curves.training, curves.validation])
            low = losses.min()
            high = losses[:, len(steps) // 25 + 1 :].max()
            ax.set_ylim(low - 0.08 * (high - low), high + 0.25 * (high - low))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _trends_figure(results: PaperResults, test_scores: dict[str, GalaxyScores]) -> Figure:
    """Draw each model's bias, predicted scatter and coverage against stellar mass, the proxy and colour."""
    sample = results.sample
    columns_by_label = {LOG_MSTAR: STELLAR_MASS, "Surface-brightness proxy (mag)": PROXY, "$g-i$ (mag)": COLOUR}
    quantities = {label: sample.columns[name][sample.split.test] for label, name in columns_by_label.items()}
    return binned_figure(test_scores, quantities, ("bias", "mean_std", "coverage68", "coverage95"))


def _gas_fractions_section(results: PaperResults) -> Section:
    """Compare the photometric gas fractions with the other models, in log(G/S) (section 4.1)."""
    relation_keys = [MetricsKey.for_relation(relation) for relation in results.relations]
    formulas = [
        [relation.inputs, relation.model, relation.formula]
        for relation in results.relations
        if relation.split == "test"
    ]
    model_keys = _main_fit_keys(results, target="log_gs")
    metrics = (*POINT_METRICS, "bias")
    return Section(
        "Photometric gas fractions",
        [
            "Eqs. 10 and 11 need g−r and a size, which Durbala's catalogue lacks. They are fitted as written to "
            "RESOLVE's unconfused detections, with its radii brought to the Petrosian scale, split by the same rules. "
            f"The rows labelled {STAND_IN_INPUTS} use the paper's galaxies, with g−i for g−r and the proxy for μ_i "
            "and μ*. The two samples differ, so their scores cannot be compared. Zhang et al. (2009) is applied "
            "with its published coefficients, taking μ_i as the mean surface brightness inside the half-light radius.",
            PageTable(["Inputs", "Model", "log(G/S) ="], formulas, "The relations, fitted to the training rows."),
            _summary_table(results, relation_keys, metrics, "Their scores in log(G/S).", folded=False),
            _summary_table(results, model_keys, metrics, "The other models' scores in log(G/S)"),
            _linear_gas_fractions_table(results),
        ],
    )


def _linear_gas_fractions_table(results: PaperResults) -> PageTable:
    """Tabulate the spread of M_HI/M* itself, measured and predicted, and each model's error as a factor."""
    rows: list[list[str]] = []
    for key in _main_fit_keys(results, variant=GOOD_PHOTOMETRY, target="log_gs"):
        scores = results.scores[key]
        if not rows:  # Every model is scored on the same galaxies, so the first gives the measured values.
            rows.append(["", "measured", *spread_cells(10**scores.truth), "", ""])
        error_dex = np.abs(scores.residual)
        median_factor = 10 ** np.median(error_dex)
        within_factor_2 = np.mean(error_dex < np.log10(2))
        predicted = spread_cells(10**scores.mean)
        rows.append([key.inputs, key.model, *predicted, f"×{median_factor:.2f}", f"{within_factor_2:.1%}"])
    header = ["Inputs", "Model", *SPREAD_HEADER, "Median error", "Within ×2"]
    return PageTable(header, rows, "Linear gas fractions, M_HI/M*, of test galaxies with good photometry", folded=True)


def _sky_holdout_section(results: PaperResults) -> Section | None:
    """Compare each refit's scores inside the withheld region with those outside it (section 3.5)."""
    keys = _main_fit_keys(results, split="sky") + _main_fit_keys(results, split="sky", variant=GOOD_PHOTOMETRY)
    if not keys:
        return None
    rows = []
    for key in keys:
        scores_outside = results.scores[key._replace(split="test-outside-sky")]
        change = independent_difference(results.scores[key], scores_outside, results.config.bootstrap_resamples)
        width_change = Estimate(*(2 * np.array(change["mean_std"])))
        inside_cells = [_format_value(results.summaries[key][metric]) for metric in ("mae", "nll", "coverage68")]
        change_cells = [f"{estimate:+z.3f}" for estimate in (change["mae"], change["nll"], width_change)]
        rows.append([key.variant, key.inputs, key.model, *inside_cells, *change_cells])
    table = PageTable(
        ["Variant", "Inputs", "Model", "MAE", "NLL", "68% cover", "ΔMAE", "ΔNLL", "Δ width of ±1σ"],
        rows,
        "Scores inside the withheld region. Each Δ is that score minus the same fit's on test galaxies outside it.",
    )
    is_good = results.sample.has_good_photometry
    is_inside = results.sample.in_sky_holdout
    caution = (
        f"Inside the region {is_good[is_inside].mean():.1%} of the galaxies have good photometry, and outside it "
        f"{is_good[~is_inside].mean():.1%}. The good-photometry rows take that difference out of the comparison."
    )
    return Section("Sky holdout", [caution, table])


def _noise_section(results: PaperResults, optical_inputs: list[str], figures: Path) -> Section | None:
    """Show how the test scores worsen as noise is added to the inputs (section 3.5)."""
    noise = results.config.noise
    if not noise.multiples or not optical_inputs:
        return None
    variants = [noise_variant(multiple) for multiple in noise.multiples]
    return Section(
        "Injected noise",
        [
            "Each test galaxy's magnitudes, colour, axis ratio, masses and star formation rates, the NUV rate among "
            "them, get Gaussian noise in proportion to their catalogue errors, which are first capped at "
            f"{noise.largest_error:g}. The proxy is then recomputed. Distances, Ag, Ai and the errors stay "
            "as they are. Each column's noise is independent, which also breaks the exact relations among derived "
            "columns.",
            save_figure(_noise_figure(results, optical_inputs), figures / "noise", "Test scores under added noise."),
            _changes_table(results, variants, "The change in each score at each level of noise", folded=True),
        ],
    )


@styled
def _noise_figure(results: PaperResults, input_sets: list[str]) -> Figure:
    """Draw the test scores against the level of noise, with a row of panels for each input set."""
    multiples = sorted(results.config.noise.multiples)
    variants = [BASE, *map(noise_variant, multiples)]
    n_columns = len(ROBUSTNESS_METRICS)
    figure, axes = panel_grid(n_columns * len(input_sets), aspect=0.8, sharex=True)
    legend_lines = {}
    for row, inputs in enumerate(input_sets):
        # The dummy and the linear model, which have no settings, would squeeze the others together.
        models = [experiment.model for experiment in results.main_fits(inputs) if experiment.settings]
        for column, metric in enumerate(ROBUSTNESS_METRICS):
            ax = axes[n_columns * row + column]
            for model in models:
                values = [results.summaries[MetricsKey(model, inputs, variant)][metric].value for variant in variants]
                (line,) = ax.plot([0, *multiples], values, "o-", color=MODEL_COLOURS[model], markersize=2.5)
                legend_lines[model] = line
            ax.set(title=inputs, ylabel=METRIC_LABELS[metric])
    figure.supxlabel("Added noise, in multiples of the catalogue's errors", fontsize="medium")
    figure.legend(legend_lines.values(), legend_lines, loc="outside upper center", ncols=max(len(legend_lines), 1))
    return figure


def _ablations_section(results: PaperResults) -> Section | None:
    """Tabulate what each model loses when it is refitted without some inputs (section 2.17)."""
    caption = (
        "Each model refitted without some inputs, minus the same model with them. The intervals resample the "
        "galaxies, and leave out the scatter from one training run to the next."
    )
    table = _changes_table(results, list(results.config.ablations.without), caption, folded=False)
    return Section("Ablations", [table]) if table.rows else None


def _importance_section(results: PaperResults, optical_inputs: list[str], figures: Path) -> Section | None:
    """Show which inputs the models depend on most (section 4.3)."""
    shuffled_sets = [inputs for inputs in optical_inputs if any(key.inputs == inputs for key in results.importance)]
    if not shuffled_sets:
        return None
    caption = (
        "The inputs that each model leans on most. Shuffling one of several near-copies, such as iMAG and the "
        "proxy, makes impossible galaxies and overstates its worth; the ablations show what is lost without it."
    )
    picture = save_figure(_importance_figure(results, shuffled_sets), figures / "importance", caption)
    return Section("Permutation importance", [picture])


@styled
def _importance_figure(results: PaperResults, input_sets: list[str]) -> Figure:
    """Draw the rise in RMSE when each input is shuffled. Inputs are ranked by their largest rise in any model."""
    figure, axes = panel_grid(len(input_sets), aspect=1.25)
    legend_markers = {}
    for ax, inputs in zip(axes, input_sets, strict=True):
        rmse_rises = {key: change["rmse"] for key, change in results.importance.items() if key.inputs == inputs}
        ranked_keys = sorted(rmse_rises, key=lambda key: -rmse_rises[key].value)
        variants = list(dict.fromkeys(key.variant for key in ranked_keys))[:MAX_INPUTS_IN_IMPORTANCE_FIGURE]
        models = list(dict.fromkeys(key.model for key in rmse_rises))
        for index, model in enumerate(models):
            values, errors = error_bars([rmse_rises[MetricsKey(model, inputs, variant)] for variant in variants])
            heights = np.arange(len(variants)) + _offset_in_row(index, len(models), 0.7)
            colour = MODEL_COLOURS[model]
            legend_markers[model] = ax.errorbar(values, heights, xerr=errors, fmt="o", color=colour, markersize=3)
        labels = [column_label(variant.removeprefix(SHUFFLED_PREFIX)) for variant in variants]
        ax.set_yticks(range(len(variants)), labels)
        ax.axvline(0, **REFERENCE_LINE)
        ax.grid(axis="y", color="0.92")
        ax.set(title=inputs, ylim=(len(variants) - 0.5, -0.5))
    figure.supxlabel("Rise in RMSE when the input is shuffled (dex)", fontsize="medium")
    handles = list(legend_markers.values())
    figure.legend(handles=handles, labels=list(legend_markers), loc="outside upper center", ncols=len(handles))
    return figure


def _main_fit_keys(results: PaperResults, **labels: str) -> list[MetricsKey]:
    """Return a key for each main fit's model and input set, if it has scores for the variant, split or target given."""
    keys = (MetricsKey(experiment.model, experiment.inputs, **labels) for experiment in results.main_fits())
    return [key for key in keys if key in results.summaries]


def _summary_table(
    results: PaperResults, keys: Sequence[MetricsKey], metrics: Sequence[str], caption: str, folded: bool = True
) -> PageTable:
    """Tabulate some metrics with their intervals, a row for each key."""
    summaries = {(key.inputs, key.model, key.split): results.summaries[key] for key in keys}
    return scores_table(summaries, metrics, caption, ("Inputs", "Model", "Split"), folded)


def _changes_table(results: PaperResults, variants: Sequence[str], caption: str, folded: bool) -> PageTable:
    """Tabulate the scores of some variants minus those of the base variant, on the test split and the sky holdout."""
    rows = []
    for key in results.summaries:
        if key.variant in variants and key.target == "log_mhi" and key.split in ("test", "sky"):
            change = results.change_from_base(key)
            cells = [f"{change[metric]:+z.3f}" for metric in ROBUSTNESS_METRICS]
            rows.append([key.inputs, key.model, key.variant, key.split, *cells])
    return PageTable(["Inputs", "Model", "Variant", "Split", "ΔMAE", "ΔRMSE", "ΔNLL"], rows, caption, folded=folded)


def _format_value(estimate: Estimate, format_spec: str = "z.3f") -> str:
    """Return a score without its interval, or a dash if the model has no such score."""
    return format(estimate.value, format_spec) if np.isfinite(estimate.value) else "—"


def _offset_in_row(index: int, n_markers: int, spread: float) -> float:
    """Return a marker's offset from the middle of its row, so that the markers share `spread` of the row's height."""
    return spread * ((index + 0.5) / n_markers - 0.5)
