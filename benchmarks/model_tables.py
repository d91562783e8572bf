"""The tables on which `xi.train` and the estimators are measured."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import xiphias as xi

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def simulate_interaction(row_count, variance_fraction, seed):
    """Six normal inputs, and a target of whose variance the product of the first two explains `variance_fraction`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("abcdef"))
    return table.assign(
        y=np.sqrt(variance_fraction) * table.a * table.b + np.sqrt(1 - variance_fraction) * rng.normal(size=row_count)
    )


def load_surveys():
    """For each of five real tables: the table, and the arguments of `xi.train`."""
    iattc = xi.read_table(DATA_DIRECTORY / "swordfish_iattc/PublicLLTunaBillfishNum.csv")
    iattc = iattc.query("Year >= 2015 and Hooks > 0").sample(4000, random_state=0).sort_index()
    # The eels and the mackerel have no dates or groups to hold out, so their folds are random rows.
    eels = xi.read_table(DATA_DIRECTORY / "anguilla_elith2008/train.csv").sample(frac=1, random_state=0)
    mackerel = xi.read_table(DATA_DIRECTORY / "mackerel_eggs/mack.csv").sample(frac=1, random_state=0)
    sharks = xi.read_table(DATA_DIRECTORY / "csv_shark_trawl_semicolon/AVM_demersalSharks.csv")
    return {
        "IPHC halibut": (
            xi.read_table(DATA_DIRECTORY / "iphc_longline_bc/sets_1995_on.csv"),
            {
                "target": "n_pacific_halibut",
                "effort": "hooks_retrieved",
                "inputs": "longitude,latitude,depth_m,temp_c,soak_time_min",
                "group": "year",
            },
        ),
        "IATTC swordfish": (
            iattc,
            {"target": "SWOn", "effort": "Hooks", "inputs": "LatC5,LonC5,Month,Flag", "group": "Year"},
        ),
        "eels": (eels, {"target": "Angaus", "inputs": eels.columns.drop(["Site", "Angaus", "LocSed"])}),
        "mackerel": (
            mackerel,
            {"target": "egg.count", "threshold": 0, "inputs": "b.depth,lat,lon,temp.surf,temp.20m,c.dist"},
        ),
        "sharks": (sharks, {"target": "mortality", "inputs": ["spCode", *sharks.loc[:, "TL":]], "group": "towN"}),
    }


def generate_tuning_tables():
    """Artificial tables that the default candidates were tuned on, as (X, y). Integer targets are classes."""
    rng = np.random.default_rng(0)
    X, skewed = rng.uniform(-2, 2, (1500, 4)), rng.lognormal(0, 0.7, (1000, 6))
    noise = rng.normal(size=1500)
    return {
        "Friedman 1": datasets.make_friedman1(1000, noise=0.5, random_state=0),
        "linear, 20 inputs": datasets.make_regression(1000, 20, noise=5, random_state=0),
        "wave": (X, np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 + 0.05 * noise),
        "skewed inputs": (skewed, skewed @ rng.normal(size=6) + np.log(skewed[:, 0]) + 0.1 * noise[:1000]),
        "8 classes": datasets.make_classification(2000, 24, n_informative=12, n_classes=8, class_sep=2, random_state=0),
        "rings": datasets.make_gaussian_quantiles(n_samples=1000, n_features=6, n_classes=3, random_state=0),
    }


def load_evaluation_tables():
    """Tables that played no part in the tuning, in the same form."""
    rng = np.random.default_rng(1)
    angles = rng.uniform(-1.5, 1.5, (4000, 5))
    distance = np.hypot(np.cos(angles.cumsum(axis=1)).sum(axis=1), np.sin(angles.cumsum(axis=1)).sum(axis=1) - 1)
    large_inputs = rng.normal(size=(30_000, 8))
    tables = {
        name: getattr(datasets, f"load_{name.replace(' ', '_')}")(return_X_y=True)
        for name in ("iris", "wine", "breast cancer", "digits", "diabetes")
    }
    tables |= {
        "moons": datasets.make_moons(600, noise=0.25, random_state=1),
        "2 classes, 30 inputs": datasets.make_classification(3000, 30, n_informative=10, random_state=1),
        "Friedman 2": datasets.make_friedman2(500, noise=10, random_state=1),
        "Friedman 3": datasets.make_friedman3(2000, noise=0.03, random_state=1),
        "linear, 100 inputs": datasets.make_regression(500, 100, noise=20, random_state=1),
        "robot arm": (angles, distance + 0.02 * rng.normal(size=len(distance))),
        "26 classes": datasets.make_classification(
            6000, 16, n_informative=14, n_classes=26, n_clusters_per_class=1, class_sep=1.5, random_state=1
        ),
        "many rows": (
            large_inputs,
            np.sin(large_inputs[:, :3].sum(axis=1))
            + abs(large_inputs[:, 3]) * large_inputs[:, 4]
            + rng.normal(0, 0.2, 30_000),
        ),
    }
    if DATA_DIRECTORY.is_dir():
        tables |= {f"Proben1 {name}": _load_proben1(name) for name in ("card", "diabetes", "glass", "heart", "thyroid")}
        streams = (
            xi.read_table(DATA_DIRECTORY / "csv_quebec_french/DB_RUISSO_mtl.csv").select_dtypes("number").iloc[:, 1:]
        )
        hauls = xi.read_table(DATA_DIRECTORY / "csv_ices_datras/NS-IBTS_2005_HH.csv")
        tables["stream pH"] = _split_target(streams, "pH")
        tables["North Sea depth"] = _split_target(hauls[["ShootLat", "ShootLong", "Depth"]], "Depth")
    return tables


def _split_target(table, target):
    table = table.dropna().astype(float)
    return table.drop(columns=target).to_numpy(), table[target].to_numpy()


def _load_proben1(name):
    path = DATA_DIRECTORY / "proben1" / f"{name}1.dt"
    sizes = dict(line.split("=") for line in path.read_text().splitlines()[:7])
    values, inputs = np.loadtxt(path, skiprows=7), int(sizes["bool_in"]) + int(sizes["real_in"])
    return values[:, :inputs], values[:, inputs:].argmax(axis=1)
