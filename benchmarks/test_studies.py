"""The significance test against scikit-learn's permutation test, and a whole default study."""

import pytest

import xiphias as xi
from benchmarks.study_tables import OCEAN
from xiphias.datasets.dataset import build_dataset
from xiphias.studies.significance.api import run_significance_test

SHUFFLES = 19
ROLES = {"target": "swordfish", "effort": "hooks", "group": "trip"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("set_count", [600, 5000])
def test_significance_test(compare_speed, set_count):
    """Time to a p-value of 0.05. The methods differ: the peer refits a small network, and assumes independent rows."""
    pytest.importorskip("sklearn")
    from sklearn.model_selection import permutation_test_score
    from sklearn.neural_network import MLPRegressor
    from sklearn.preprocessing import scale

    table = xi.simulate(set_count, strength=2)
    dataset = build_dataset(table, inputs=OCEAN, **ROLES)
    X = scale(table[OCEAN].fillna(table[OCEAN].mean()).to_numpy()[dataset.row_indices])
    network = MLPRegressor(
        hidden_layer_sizes=16, activation="tanh", solver="lbfgs", alpha=10.0, max_iter=80, random_state=0
    )

    def run_own_test():
        return run_significance_test(build_dataset(table, inputs=OCEAN, **ROLES), SHUFFLES, 0).p_value

    def run_peer_test():
        return permutation_test_score(network, X, scale(dataset.observed), cv=dataset.folds, n_permutations=SHUFFLES)[2]

    assert run_own_test() == run_peer_test() == 0.05
    peers = {"scikit-learn": run_peer_test}
    compare_speed("significance test", f"{set_count:,} sets", own_call=run_own_test, peers=peers, target_speedup=2.0)


@pytest.mark.parametrize("set_count", [2000, 5000])
@pytest.mark.parametrize("strength", [1, 0], ids=["signal", "no signal"])
def test_default_study_with_its_report(compare_speed, tmp_path, strength, set_count):
    """All eleven ocean inputs, on two cores. Without a signal the study also computes `weakest`."""
    table = xi.simulate(set_count, strength)
    inputs = list(table.loc[:, "sst":])

    def run_study():
        study = xi.study(table, inputs=inputs, progress=False, **ROLES)
        return study.signal, study.save(tmp_path / "report").is_file()

    assert run_study() == (bool(strength), True)
    case = f"{set_count:,} sets, strength {strength}"
    compare_speed("default study and report", case, own_call=run_study, peers={}, core_count=2, rounds=1)
