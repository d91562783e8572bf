"""The significance test's false-positive rate and power, on real catches and on simulated tables.

python -m benchmarks.calibration [--tables 200] [--first 10000] [--results FILE] [PREFIX ...]
"""

import csv
import time
import zlib
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from scipy.stats import binom

from benchmarks import study_tables, survey_tables
from xiphias.datasets.dataset import build_dataset
from xiphias.studies.significance import whitened_test
from xiphias.studies.significance.api import run_significance_test

NULL_FAMILIES = {
    "placebo": survey_tables.PLACEBO,
    "survey": survey_tables.SURVEY_NULLS,
    "simulated": study_tables.NO_RELATION,
}
EFFECT_FAMILIES = {"planted survey": survey_tables.SURVEY_EFFECTS, "planted simulated": study_tables.PLANTED}
GENERATORS = {
    f"{family}: {name}": generator
    for family, generators in (NULL_FAMILIES | EFFECT_FAMILIES).items()
    for name, generator in generators.items()
}
SEED_STRIDES = {"2,000 rows": 2, "4,000 rows": 8, "5,000 rows": 8}  # large tables use every n-th seed
RESULT_COLUMNS = ["kind", "seed", "p_value", "cpu_seconds"]


def draw_table(kind, seed):
    return GENERATORS[kind](np.random.default_rng([zlib.crc32(kind.encode()), seed]))


def run_test(table, arguments, seed):
    """Run the test as `xi.study` does, but for `weakest`, which is computed after the verdict."""
    dataset = build_dataset(table, **arguments, seed=seed, require_valid_roles=True)
    with patch.object(whitened_test, "find_minimum_detectable_effect", return_value=np.inf):
        return run_significance_test(dataset, 99, seed)


def list_cases(kinds, seeds):
    """Order the cases by seed, so that an interrupted run covers every kind."""
    strides = {kind: next((step for size, step in SEED_STRIDES.items() if size in kind), 1) for kind in kinds}
    return [(kind, seed) for seed in seeds for kind in kinds if seed % strides[kind] == 0]


def read_results(path):
    return pd.read_csv(path, names=RESULT_COLUMNS).drop_duplicates(["kind", "seed"]).set_index(["kind", "seed"])


def run_missing_cases(cases, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", buffering=1, newline="", encoding="utf-8") as file:
        completed = set(read_results(path).index)
        for kind, seed in cases:
            if (kind, seed) not in completed:
                table, arguments = draw_table(kind, seed)
                start = time.process_time()
                p_value = run_test(table, arguments, seed).p_value
                csv.writer(file).writerow([kind, seed, p_value, round(time.process_time() - start, 3)])


def summarize_results(results):
    """Return the counts of signals and tables for each kind, followed by the totals of each family."""
    results = results.reset_index().assign(signal=lambda rows: rows.p_value <= whitened_test.SIGNIFICANCE_LEVEL)
    totals = results.assign(kind=results.kind.str.replace(r": .*", ": all", regex=True))
    summary = pd.concat(
        rows.groupby("kind").agg(signals=("signal", "sum"), tables=("signal", "size"), cpu=("cpu_seconds", "mean"))
        for rows in (results, totals)
    )
    return summary.assign(percent=100 * summary.signals / summary.tables)


@click.command()
@click.argument("prefixes", nargs=-1)
@click.option("--tables", "table_count", default=200, help="Seeds for each kind.")
@click.option("--first", "first_seed", default=10_000, help="The first seed. Seeds below 10,000 are for tuning.")
@click.option(
    "--results",
    "results_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/calibration.csv",
    help="Completed cases, which are not run again. Delete it after changing the test.",
)
@click.option("--summary-only", is_flag=True, help="Summarise the completed cases, and run no others.")
def main(prefixes, table_count, first_seed, results_path, summary_only):
    """Test tables of each kind that starts with one of PREFIXES. Fails if a kind has too many false positives."""
    kinds = [kind for kind in GENERATORS if kind.startswith(prefixes or "")]
    if not survey_tables.DATA_DIRECTORY.is_dir():
        click.echo(f"{survey_tables.DATA_DIRECTORY} is absent, so only simulated tables are tested.")
        kinds = [kind for kind in kinds if "simulated:" in kind]
    if not kinds:
        raise click.UsageError(f"No kind starts with {prefixes}. The kinds are: {'; '.join(GENERATORS)}.")
    cases = list_cases(kinds, range(first_seed, first_seed + table_count))
    if not summary_only:
        run_missing_cases(cases, results_path)
    results = read_results(results_path)
    summary = summarize_results(results[results.index.isin(cases)])
    click.echo(summary.round(2).to_string())
    # A calibrated test exceeds this count for one kind in 1,000.
    nulls = summary[summary.index.str.startswith(tuple(NULL_FAMILIES))]
    failed = nulls.index[nulls.signals > binom.ppf(0.999, nulls.tables, whitened_test.SIGNIFICANCE_LEVEL)]
    if len(failed):
        raise click.ClickException(f"Too many false positives: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
