"""Time and peak memory at ten times the rows, columns or runs, and the import time: python -m benchmarks.growth"""

import subprocess
import sys
import tempfile
from pathlib import Path

# Each job runs in its own process, so that its peak resident memory can be read. That includes the data.
SCRIPT = """
import resource, time, numpy as np, pandas as pd, xiphias as xi
from click.testing import CliRunner
from xiphias.cli import main
from xiphias.sklearn import NetworkRegressor
def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
xi.study, xi.sweep
before = get_peak_megabytes()
rows, columns, runs = {size}
X = np.random.default_rng(0).normal(size=(rows, columns))
y = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(size=rows)
table = pd.DataFrame(X, copy=False).add_prefix("x").assign(y=y) if {tabular} else None
net = xi.Network([columns, 16, 1], "tanh", "linear", seed=0)
grid = dict(output="linear", optimizer=[xi.Backprop(0.001), xi.LBFGS()], epochs=20)
def run_command(*arguments):
    assert CliRunner().invoke(main, arguments).exit_code == 0
{setup}
start = time.perf_counter()
{job}
print(time.perf_counter() - start, get_peak_megabytes() - before)
"""
WRITE_TABLE = "table.to_csv('t.csv', index=False, float_format='%.4f')"
TRAIN_MODEL = "model = xi.train(table[:500], 'y')"
# The job, its set-up, and its smaller size as (rows, columns, seeds).
JOBS = {
    "Network.train, L-BFGS": ("net.train(X, y, xi.LBFGS(), 30)", "", (500_000, 10, 1)),
    "Network.train, Adam": ("net.train(X, y, xi.Adam(), 3)", "", (500_000, 10, 1)),
    "Network.train, online": ("net.train(X, y, xi.Backprop(0.001), 2)", "", (500_000, 10, 1)),
    "Network.predict": ("net.predict(X)", "", (500_000, 10, 1)),
    "sweep": ("xi.sweep(X, y, grid, runs)", "", (5000, 10, 32)),
    "train": ("xi.train(table, 'y')", "", (5000, 10, 1)),
    "Model.predict": ("model.predict(table)", TRAIN_MODEL, (100_000, 10, 1)),
    "study": ("xi.study(table, 'y')", "", (2000, 6, 1)),
    "NetworkRegressor.fit": ("NetworkRegressor().fit(X, y)", "", (5000, 10, 1)),
    "xiphias predict": (
        "run_command('predict', 'm', 't.csv', '-o', 'o.csv')",
        f"{WRITE_TABLE}; {TRAIN_MODEL}; model.save('m')",
        (50_000, 10, 1),
    ),
}


def measure_job(job, setup, size):
    script = SCRIPT.format(job=job, setup=setup, size=size, tabular="table" in job + setup)
    with tempfile.TemporaryDirectory() as directory:
        seconds, megabytes = map(
            float, subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], cwd=directory).split()
        )
    return f"{seconds:.3g} s, {megabytes:,.0f} MB"


def measure_import_time():
    code = "import time, numpy; start = time.perf_counter(); import xiphias; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", code], cwd=Path.home())) for _ in range(10))


if __name__ == "__main__":
    print(f"import xiphias adds {measure_import_time() * 1e3:.1f} ms to NumPy's import\n")
    print("| job | rows × columns | at that size | ten times the rows | the columns | the runs |")
    print("| --- " * 6 + "|")
    for name, (job, setup, (row_count, column_count, seed_count)) in JOBS.items():
        sizes = [
            (row_count, column_count, seed_count),
            (10 * row_count, column_count, seed_count),
            (row_count, 10 * column_count, seed_count),
        ]
        cells = [measure_job(job, setup, size) for size in sizes]
        cells.append(measure_job(job, setup, (row_count, column_count, 10 * seed_count)) if seed_count > 1 else "")
        print(f"| `{name}` | {row_count:,} × {column_count} | {' | '.join(cells)} |", flush=True)
