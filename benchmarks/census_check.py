"""Check the census: RESOLVE's total HI from optical data alone, and the coverage of intervals in simulations."""

import argparse
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.galaxies.flags import Flag
from hifrac.models.mixture import Mixture
from hifrac.models.model import Model
from hifrac.report.page import PageTable

QUANTITIES = {"log_mhi_total": "Total", "mean_gas_fraction": "Mean gas fraction", "mean_log_gs": "Mean log(G/S)"}
INTERVALS = ("_p16", "_p84"), ("_p025", "_p975")
FLUX_ERROR = 0.1  # as a share of the flux


def resolve_total() -> PageTable:
    """Compare the predicted total with the measured range, in which limits count from zero up to their value."""
    from benchmarks.cross_fitted import CrossFitted, survey_table
    from benchmarks.held_out import survey

    resolve = survey("resolve")
    table = survey_table("resolve", resolve.has_hi)
    masses = np.nan_to_num(10 ** resolve.galaxies.log_mhi[resolve.has_hi])
    limits = np.nan_to_num(10 ** resolve.galaxies.log_mhi_limit[resolve.has_hi])
    low, high = np.log10([masses.sum(), np.where(masses > 0, masses, limits).sum()])
    rows = []
    for recipe in "population", "alfalfa-detected":
        groups = hifrac.census(table, model=CrossFitted(recipe), ignore_hi=True).groups.to_pylist()
        whole = groups[1]  # with the rows outside the model's domain, as the measured range has them
        total = whole["log_mhi_total"]
        predicted = f"{total:.3f} ({whole['log_mhi_total_p16']:.3f} to {whole['log_mhi_total_p84']:.3f})"
        beyond = total - np.clip(total, low, high)
        rows.append([recipe, f"{whole['n']:,}", predicted, f"{low:.3f} to {high:.3f}", f"{beyond:+.3f}"])
    return PageTable(["Model", "Galaxies", "Predicted log total (68%)", "Measured range", "Beyond it, dex"], rows)


def true_masses(mixture: Mixture, shared_error_dex: float, rng: np.random.Generator) -> np.ndarray:
    """Return log masses in one universe that the model allows: a member is right, but for its zero point."""
    member = mixture.member(int(rng.integers(mixture.n_members)))
    independent = Mixture(member.weights, member.means, np.sqrt(member.sigmas**2 - shared_error_dex**2))
    return independent.rvs(random_state=rng) + rng.normal(0, shared_error_dex)


def surveyed(table: pa.Table, log_mhi: np.ndarray, rng: np.random.Generator) -> pa.Table:
    """Return the table with the masses and limits that a shallow survey of half of its galaxies would find."""
    limit = 9.3 + 2 * np.log10(table["z"].to_numpy() / 0.03)
    observed = rng.random(len(table)) < 0.5
    detected = observed & (log_mhi > limit)
    columns = {
        "log_mhi": pa.array(log_mhi + np.log10(rng.normal(1, FLUX_ERROR, len(table))), mask=~detected),
        "log_mhi_err": pa.array(np.full(len(table), FLUX_ERROR / np.log(10)), mask=~detected),
        "log_mhi_limit": pa.array(limit, mask=~observed),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def coverage(model: Model, n_galaxies: int, with_hi: bool, n_trials: int) -> np.ndarray:
    """Return how often the 68% and 95% intervals hold the truth, shaped (quantities, 2)."""
    rng = np.random.default_rng(n_galaxies)
    table = skyserver_table(n_galaxies, seed=5)
    flags = model.predict(table)["hifrac_flags"].to_pylist()
    table = table.filter([Flag.OUT_OF_DOMAIN.word not in words for words in flags])
    mixture = model.distribution(table)
    log_mstar = table["lgm_tot_p50"].to_numpy()
    optical = hifrac.census(table, model=model).overall

    def trials() -> Iterator[list[list[bool]]]:
        for seed in range(n_trials):
            log_mhi = true_masses(mixture, model.shared_error_dex, rng)
            log_gs = log_mhi - log_mstar
            truths = np.log10(np.sum(10**log_mhi)), np.mean(10**log_gs), np.mean(log_gs)
            overall = optical
            if with_hi:
                overall = hifrac.census(surveyed(table, log_mhi, rng), model=model, draws=400, seed=seed).overall
            yield [
                [overall[name + low] < truth < overall[name + high] for low, high in INTERVALS]
                for name, truth in zip(QUANTITIES, truths, strict=True)
            ]

    return np.mean(list(trials()), axis=0)


def simulations() -> PageTable:
    """Tabulate the coverage for samples of several sizes, with and without HI data."""
    cases = [
        (30, False, 2000),
        (10_000, False, 2000),
        (50_000, False, 500),
        (30, True, 400),
        (1000, True, 400),
        (10_000, True, 200),
    ]
    rows = [
        [
            f"{n_galaxies:,}",
            "half surveyed" if with_hi else "none",
            f"{n_trials:,}",
            *(f"{a:.0%}, {b:.0%}" for a, b in coverage(hifrac.load(), n_galaxies, with_hi, n_trials)),
        ]
        for n_galaxies, with_hi, n_trials in cases
    ]
    return PageTable(["Galaxies", "HI data", "Trials", *QUANTITIES.values()], rows)


def main() -> None:
    parts = {"resolve": resolve_total, "simulations": simulations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        print(parts[name]().markdown())


if __name__ == "__main__":
    main()
