"""Shared colours, axes, label formatting, argument validation and saving. Nothing uses pyplot or changes rcParams."""

import io
import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from xiphias._typing import Floats, Indices, PathLike
from xiphias.errors import InputError
from xiphias.files import write_file_atomically
from xiphias.network.validation import check_finite, convert_to_numeric

TEXT_COLOR = "#1b2631"
MUTED_COLOR = "#66727f"
GRID_COLOR = "#dfe4e8"
# The Okabe-Ito palette, which readers with colour blindness can distinguish.
BLUE, ORANGE = "#0072b2", "#d55e00"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", TEXT_COLOR)
MARKERS = "os^Dv<>"  # one per colour; their count is the maximum number of classes in a plot
FONT_SIZE = 9
DOTS_PER_INCH = 200

# Timestamps are omitted so that saved files are reproducible.
_METADATA_BY_SUFFIX: dict[str, dict[str, Any]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
# Editable text in SVG, and TrueType fonts in PDF as journals require. savefig has no arguments for these.
_SAVE_RC_PARAMS: Any = {"svg.fonttype": "none", "svg.hashsalt": "xiphias", "pdf.fonttype": 42}


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Render for a notebook, which displays a plain Figure only after pyplot has been imported."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(size: tuple[float, float]) -> Figure:
    """Create a figure with constrained layout. `size` is the width and height in inches."""
    figure = _NotebookFigure(figsize=size, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def prepare_axes(ax: Axes | None = None, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    """Apply the shared style to `ax`, or to the axes of a new figure of `size` inches if `ax` is None."""
    ax = create_figure(size).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED_COLOR)
    ax.tick_params(color=MUTED_COLOR, labelcolor=TEXT_COLOR, labelsize=FONT_SIZE, length=3)
    for axis_label in (ax.xaxis.label, ax.yaxis.label):
        axis_label.set(color=TEXT_COLOR, fontsize=FONT_SIZE)
    ax.set_axisbelow(True)
    return ax


def get_line_style(index: int) -> dict[str, Any]:
    """Return the colour and dash pattern of line number `index`. The patterns keep lines distinct in greyscale."""
    dashes = ("solid", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 1)))
    return {"color": PALETTE[index % len(PALETTE)], "linestyle": dashes[index % len(dashes)], "linewidth": 1.6}


def draw_legend(parent: Axes | Figure, handles: Iterable[Any], names: Iterable[str]) -> None:
    """Draw a legend above `parent`, where it covers no data, in as many columns as fit."""
    handles, names = list(handles), list(names)
    style: dict[str, Any] = {"frameon": False, "fontsize": FONT_SIZE, "labelcolor": TEXT_COLOR, "handlelength": 1.8}
    style |= {"borderaxespad": 0.2, "borderpad": 0.2, "columnspacing": 1.2}
    if isinstance(parent, Axes):
        style |= {"loc": "lower left", "bbox_to_anchor": (0, 1)}
        max_width = 1.08 * parent.bbox.width  # constrained layout later widens the axes by about 10%
    else:
        style |= {"loc": "outside upper center"}
        max_width = 0.97 * parent.bbox.width
    for column_count in range(min(len(names), 4), 0, -1):
        artist = parent.legend(handles, names, ncols=column_count, **style)
        if column_count == 1 or artist.get_window_extent().width <= max_width:
            return
        artist.remove()


def disable_axis_offset(ax: Axes) -> None:
    """Write the y tick labels in full, because offset text in the corner would overlap the legend."""
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)


def format_label(text: object, width: int = 32, max_lines: int = 2) -> str:
    """Wrap `text` to `width` characters, elide its middle to fit `max_lines`, and escape mathtext."""
    normalized = " ".join("".join(char if char.isprintable() else " " for char in str(text)).split())
    lines, length = textwrap.wrap(normalized, width), width * max_lines
    while len(lines) > max_lines:
        # Keep the suffix, which often has the unit or the category.
        length -= 1
        suffix_length = length * 2 // 5
        prefix, suffix = normalized[: length - suffix_length], normalized[len(normalized) - suffix_length :]
        lines = textwrap.wrap(f"{prefix}…{suffix}", width)
    return "\n".join(lines).replace("$", r"\$")


def format_labels(texts: Iterable[object], width: int = 32, max_lines: int = 2) -> list[str]:
    """Format each text as a label. Labels that collide after elision are widened and, if that fails, numbered."""
    names = [str(text) for text in texts]
    formatted = {name: format_label(name, width, max_lines) for name in names}
    for larger_width in (width * 3 // 2, width * 2):
        counts = Counter(formatted.values())
        formatted |= {
            name: format_label(name, larger_width, max_lines) for name, text in formatted.items() if counts[text] > 1
        }
    counts = Counter(formatted.values())
    return [
        formatted[name] + (f" [{number}]" if counts[formatted[name]] > 1 else "")
        for number, name in enumerate(names, 1)
    ]


def validate_numeric_array(name: str, values: Any, allowed_ndims: tuple[int, ...] = (1,)) -> Floats:
    """Return `values` as a non-empty, finite float64 array; matplotlib would silently omit non-finite values."""
    array = np.asarray(convert_to_numeric(name, values), np.float64)
    if array.ndim not in allowed_ndims or not array.size:
        expected = " or ".join(f"a non-empty {ndim}-D array" if ndim else "a scalar" for ndim in allowed_ndims)
        raise InputError(f"{name} must be {expected}; got shape {array.shape}.")
    check_finite(name, np.atleast_1d(array))
    return array


def validate_curves(name: str, values: Any, first_index: int = 0) -> pd.DataFrame:
    """Return one column per curve. A Series or DataFrame keeps its index; others are indexed from `first_index`."""
    if isinstance(values, dict):
        if not values:
            raise InputError(f"{name} is empty. Pass at least one curve.")
        return pd.DataFrame(
            {key: validate_curves(f"{name}[{key!r}]", curve, first_index).iloc[:, 0] for key, curve in values.items()}
        )
    array = validate_numeric_array(name, values, (1, 2))
    if isinstance(values, pd.Series | pd.DataFrame):
        return pd.DataFrame(values).astype(float)
    return pd.DataFrame(array, index=first_index + np.arange(len(array)))


def validate_names(name: str, names: Any, expected_count: int) -> list[object]:
    """Return `names` as a list of `expected_count` items. A string is a single name."""
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != expected_count:
        raise InputError(f"{name} has {len(names)} name(s), and must have {expected_count}.")
    return names


def find_largest_indices(values: Any, count: int) -> Indices:
    """Return the indices of the `count` largest `values`, in ascending order of index."""
    return np.sort(np.argsort(-np.asarray(values), kind="stable")[:count])


def check_figure_path(path: PathLike) -> None:
    """Raise `InputError` if `save_figure` does not support the suffix of `path`."""
    if Path(path).suffix.lower() not in _METADATA_BY_SUFFIX:
        raise InputError(f"Cannot write a figure to {path}: unsupported suffix. Use .png, .svg or .pdf.")


def save_figure(figure: Figure | Axes, path: PathLike) -> None:
    """Atomically write a figure. The same figure always gives the same bytes.

    Parameters
    ----------
    figure : matplotlib.figure.Figure or matplotlib.axes.Axes
        The figure, or axes whose figure is written.
    path : str or path-like
        Output file. Its suffix selects the format: .png (200 dots per inch), .svg or .pdf.
    """
    check_figure_path(path)
    suffix = Path(path).suffix.lower()
    root_figure: Any = figure.figure
    with write_file_atomically(path) as temporary_path, matplotlib.rc_context(_SAVE_RC_PARAMS):
        root_figure.savefig(temporary_path, format=suffix[1:], dpi=DOTS_PER_INCH, metadata=_METADATA_BY_SUFFIX[suffix])
