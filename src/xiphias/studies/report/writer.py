"""Rendering of a report: one self-contained page, with its figures, tables, model and settings as files."""

import base64
import json
import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from xiphias import figures
from xiphias._typing import PathLike
from xiphias.figures.style import MARKERS
from xiphias.files import expand_path
from xiphias.studies.report import text
from xiphias.studies.report.directory import (
    MANIFEST_NAME,
    MODEL_NAME,
    PAGE_NAME,
    write_directory_atomically,
    write_text,
)
from xiphias.studies.report.sections import MAX_PLOTTED_RESPONSE_COUNT, SECTIONS, select_worst_predictions
from xiphias.studies.result_groups import StudyResults
from xiphias.tables.writing import write_csv


class EmbeddedFigure(NamedTuple):
    data_url: str
    width_inches: float


def write_report(results: StudyResults, summary: dict[str, Any], output_directory: PathLike) -> Path:
    """Write the report, with `summary` in its manifest, and return the path of its page."""
    tables = {section.name: section.build_table(results) for section in SECTIONS if section.build_table}
    with write_directory_atomically(output_directory, summary) as directory:
        results.model.save(directory / MODEL_NAME)
        for name, table in tables.items():
            # Spreadsheets need the byte-order mark to decode UTF-8.
            write_csv(table, directory / f"{name}.csv", encoding="utf-8-sig")
        plots = {section.name: partial(section.plot_figure, results) for section in SECTIONS if section.plot_figure}
        embedded_figures = write_figures(plots, directory)
        write_text(directory / PAGE_NAME, _render_page(results, summary, tables, embedded_figures))
    return expand_path(output_directory) / PAGE_NAME


def write_figures(plots: Mapping[str, Callable[[], Any]], directory: Path) -> dict[str, EmbeddedFigure]:
    """Write the axes or figure that each function returns, unless it is None, as NAME.png and NAME.svg."""
    with warnings.catch_warnings():
        # The page's SVG figures use the reader's fonts for such glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        return {
            name: _write_figure(plot.figure, directory / name)
            for name, draw_plot in plots.items()
            if (plot := draw_plot()) is not None
        }


def render_template(name: str, package: str, /, **context: Any) -> str:
    """Render the template `name` of `package`, with escaping. It may use this package's macros and style sheet."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(source, "") for source in (package, "xiphias.studies.report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _format_number, "setting": _format_setting, "cell": _format_cell}
    return environment.get_template(name).render(context)


def _write_figure(figure: Any, stem: Path) -> EmbeddedFigure:
    # Layout costs more than drawing, so both files share one layout.
    figure.get_layout_engine().execute(figure)
    figure.set_layout_engine(None)
    for suffix in (".png", ".svg"):
        figures.save_figure(figure, stem.with_suffix(suffix))
    encoded = base64.b64encode(stem.with_suffix(".svg").read_bytes()).decode()
    return EmbeddedFigure(f"data:image/svg+xml;base64,{encoded}", figure.get_figwidth())


def _render_page(
    results: StudyResults,
    summary: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    embedded_figures: dict[str, EmbeddedFigure],
) -> str:
    return render_template(
        "report.html",
        "xiphias.studies.report",
        data=results.data,
        significance=results.significance,
        evaluation=results.evaluation,
        explanation=results.explanation,
        headline=text.format_headline(results),
        verdict=list(text.format_verdict(results)),
        method=list(text.format_method(results)),
        fold_question=text.format_fold_question(results),
        worst_predictions=select_worst_predictions(results),
        summary=summary,
        tables=tables,
        figures=embedded_figures,
        max_response_count=MAX_PLOTTED_RESPONSE_COUNT,
        max_class_count=len(MARKERS),
        model_name=MODEL_NAME,
        manifest_name=MANIFEST_NAME,
    )


def _format_number(value: float, format_spec: str = "", like: float | None = None, digits: int = 3) -> str:
    """Format with `format_spec`, or with the decimals that give `like` that many digits, so that a column aligns."""
    if not math.isfinite(value):
        return "–"
    if not format_spec:
        magnitude = abs(value if like is None else like)
        decimals = max(digits - 1 - math.floor(math.log10(magnitude or 1)), 0)
        format_spec = "z.2e" if 0 < magnitude < 1e-6 else f"z,.{decimals}f"
    return format(value, format_spec).replace("-", "−")


def _format_setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _format_cell(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return "–" if pd.isna(value) is True else f"{value:.6g}" if isinstance(value, float) else str(value)
