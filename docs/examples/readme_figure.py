"""Redraw the first four response curves of a report as one strip, from its CSV file. This is the README's figure.

xiphias demo
python docs/examples/readme_figure.py xiphias-demo docs/images/demo-responses.png
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from xiphias.figures import plot_response

report, output = sys.argv[1:]
curves = pd.read_csv(Path(report) / "responses.csv", index_col="value").groupby("input", sort=False)["prediction"]
figure = Figure(figsize=(8, 2.2), layout="constrained")
for ax, (name, curve) in zip(figure.subplots(1, 4, sharey=True), curves, strict=False):
    plot_response(curve, name=name, quantity="Chance of a good set", ax=ax).label_outer()
    ax.locator_params(axis="x", nbins=3)
figure.suptitle("What the demo finds in a simulated logbook", fontsize=10)
figure.savefig(output, dpi=120)
