"""Draw the README's chart from a saved `make bench`: python -m benchmarks.chart .benchmarks/*/RUN.json"""

import json
import sys
from pathlib import Path
from statistics import median

from benchmarks.conftest import find_fastest_peer
from xiphias.figures.style import BLUE, MUTED_COLOR, TEXT_COLOR, prepare_axes, save_figure

WORKLOAD_LABELS = {
    "online back-propagation": "online back-propagation",
    "64 online runs": "a sweep of 64 online runs",
    "an iteration of Rprop(), against one gradient evaluation": "a full-batch iteration",
    "Adam, batches of 32": "Adam, batches of 32",
    "predict": "predict, 500,000 rows",
}

if __name__ == "__main__":
    records = json.loads(Path(sys.argv[1]).read_text())["benchmarks"]
    ax = prepare_axes(size=(7.0, 2.8))
    for index, workload in enumerate(WORKLOAD_LABELS):
        results = [record["extra_info"] for record in records if record["group"] == workload]
        ratios = [
            result["peer_times"][find_fastest_peer(result["peer_times"])] / result["own_time"] for result in results
        ]
        ax.barh(index, median(ratios), height=0.6, color=BLUE, alpha=0.35)
        ax.plot(ratios, [index] * len(ratios), "o", color=BLUE, markersize=4)
    ax.axvline(1, color=TEXT_COLOR, linewidth=1)
    ax.set_yticks(range(len(WORKLOAD_LABELS)), WORKLOAD_LABELS.values())
    ax.invert_yaxis()
    ax.grid(False, axis="y")
    ax.set_xlabel("Speedup over the fastest peer, on one core")
    ax.set_title("A dot for each small network; the bar is their median", color=MUTED_COLOR, fontsize=9)
    save_figure(ax.figure, Path(__file__).parents[1] / "docs/images/speed.png")
