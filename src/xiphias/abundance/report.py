"""The output directory of an index: its CSV files, its figures and one self-contained page."""

from pathlib import Path
from typing import Any

import pandas as pd

from xiphias._typing import PathLike
from xiphias.abundance import plots
from xiphias.files import expand_path
from xiphias.studies.report.directory import ReportLayout, write_directory_atomically, write_text
from xiphias.studies.report.writer import render_template, write_figures
from xiphias.tables.writing import write_csv

INDEX_LAYOUT = ReportLayout(
    "xiphias index",
    (
        "index.json",
        *(f"{name}.csv" for name in ("index", "samples", "influence", "residuals")),
        *(f"{name}.{suffix}" for name in ("index", "influence", "residuals") for suffix in ("png", "svg")),
        "index.html",
    ),
)


def write_index_report(
    tables: dict[str, pd.DataFrame], residuals: pd.DataFrame, summary: dict[str, Any], output_directory: PathLike
) -> Path:
    """Write the report, and return the path of its page. `tables` are indexed by period."""
    plots_by_name = {
        "index": lambda: plots.plot_index(tables["index"], summary["level"]),
        "influence": lambda: plots.plot_influence(tables["influence"]) if tables["influence"].size else None,
        "residuals": lambda: plots.plot_residuals(residuals, tables["index"].index) if len(residuals) else None,
    }
    page_name = INDEX_LAYOUT.file_names[-1]
    with write_directory_atomically(output_directory, summary, INDEX_LAYOUT) as directory:
        # No byte-order mark: R and assessment models would read it as part of the first column's name.
        for name, table in tables.items():
            write_csv(table, directory / f"{name}.csv", index=True)
        write_csv(
            residuals.rename_axis("row") if residuals.index.nlevels == 1 else residuals,
            directory / "residuals.csv",
            index=True,
        )
        page = render_template(
            "index.html",
            "xiphias.abundance",
            summary=summary,
            tables=tables,
            residuals=residuals["residual"],
            figures=write_figures(plots_by_name, directory),
            max_line_count=plots.MAX_INFLUENCE_LINE_COUNT,
        )
        write_text(directory / page_name, page)
    return expand_path(output_directory) / page_name
