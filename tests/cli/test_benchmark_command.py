"""`xiphias benchmark`: its output, its check of the results, and its limits. No test asserts a speed."""

import json

import pytest
from click.testing import CliRunner

import xiphias as xi
from xiphias import benchmark
from xiphias.cli import main

WORKLOADS = ["online Backprop", "Adam", "L-BFGS", "predict", "sweep"]


@pytest.fixture(autouse=True)
def limit_repeats(monkeypatch):
    monkeypatch.setattr(benchmark, "MAX_REPEATS", 2)


def run_command(*arguments):
    return CliRunner().invoke(main, ["benchmark", *arguments], catch_exceptions=False)


@pytest.mark.parametrize(("sizes", "row_count"), [("10,8,1", 33), ("1,1", 1), ("5, 7, 4, 3", 6)])
def test_json_has_agreeing_results_for_each_workload(sizes, row_count):
    result = run_command("--sizes", sizes, "--rows", str(row_count), "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert (report["sizes"], report["rows"]) == (json.loads(f"[{sizes}]"), row_count)
    assert [record["workload"] for record in report["results"]] == WORKLOADS
    for record in report["results"]:
        assert list(record) == ["workload", "cython_seconds", "numpy_seconds", "speedup", "max_abs_difference"]
        assert record["speedup"] == record["numpy_seconds"] / record["cython_seconds"]
        assert record["max_abs_difference"] < 1e-8


def test_table_names_compiled_kernel_and_processor(monkeypatch):
    monkeypatch.setenv("XIPHIAS_KERNEL", "numpy")
    lines = run_command("--rows", "4").stdout.splitlines()
    assert lines[0].split() == ["kernel", xi.Network([1, 1], backend="cython").kernel]
    assert lines[1].endswith(benchmark.get_processor_name())
    assert [line[:17].strip() for line in lines[-5:]] == WORKLOADS


def test_every_workload_detects_disagreeing_backends(monkeypatch):
    def create_network(sizes, *, backend, **options):
        return xi.Network(sizes, "tanh" if backend == "numpy" else "sigmoid", backend=backend, **options)

    monkeypatch.setattr(benchmark, "Network", create_network)
    result = run_command("--rows", "4")
    assert result.exit_code == 1
    assert f"differ by more than 1e-08 on {', '.join(WORKLOADS)}" in result.stderr


def test_sweep_workload_uses_backend_of_network():
    for backend in ("cython", "numpy"):
        network = xi.Network([2, 1], backend=backend)
        X, y = benchmark.generate_dataset(network.architecture, 4)
        assert set(benchmark.prepare_sweep(network, X, y, xi.Backprop(), 1, 2)().runs["kernel"]) == {network.kernel}


def test_step_budget_limits_rows_of_sequential_workloads(monkeypatch):
    monkeypatch.setattr(benchmark, "UPDATE_BUDGET", 100_000)
    row_counts = {result.workload: result.row_count for result in benchmark.run_benchmark(row_count=500)}
    assert row_counts["L-BFGS"] == row_counts["predict"] == 500
    assert row_counts["sweep"] < row_counts["online Backprop"] < row_counts["Adam"] < 500


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--sizes", "8"], "two or more positive integers"),
        (["--sizes", "10,0,1"], "two or more positive integers"),
        (["--sizes", "10-8-1"], "Write 10,8,1"),
        (["--sizes", "9000,9000,1"], "parameters"),
        (["--rows", "0"], "--rows"),
        (["--rows", "1000000000"], "Use fewer rows"),
    ],
)
def test_invalid_option_exits_with_status_2(arguments, expected_message):
    result = run_command(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_message in result.stderr
