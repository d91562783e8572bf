"""An overview of the sweeps in a store."""

from contextlib import closing
from math import nan

import pandas as pd

from xiphias._typing import PathLike
from xiphias.sweeps.store import Store
from xiphias.sweeps.tables import build_runs_table, build_summary_table, get_score_column


def list_sweeps(store: PathLike) -> pd.DataFrame:
    """Return one row per sweep of `store`, from the least recently run: its counts, and its best held-out score."""
    rows = []
    with closing(Store(store, create=False)) as open_store:
        for index, key in enumerate(open_store.list_sweep_keys()):
            spec, runs, scores = open_store.load_sweep(key)
            summary = build_summary_table(spec, build_runs_table(spec, runs, scores))
            rows.append(
                {
                    "sweep": index,
                    "settings": len(summary),
                    **{name: int(summary[name].sum()) for name in ("runs", "diverged", "missing")},
                    "scoring": spec.scoring or "rms",
                    "best_test_score": summary[get_score_column(spec)].iloc[0] if spec.held_out else nan,
                }
            )
    return pd.DataFrame(rows)
