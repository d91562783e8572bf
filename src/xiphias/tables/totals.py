"""Detection of totals, subtotals and other summary rows by their values. A label only adds to that evidence.

Evidence is scored in bits: a score of 16 corresponds roughly to a 1 in 65,000 coincidence.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from xiphias.errors import InputError
from xiphias.tables.cells import UNCALCULATED_FORMULA, FactorizedColumn
from xiphias.tables.number_parsing import parse_number
from xiphias.tables.source import SourceMetadata

_STATISTICS: dict[str, Callable] = {
    "(?:sub|sous|grand)?tot(?:al|als|ale|ales|aux)?|sum[as]?|sommes?|all|overall|ensemble|tous|todos": np.nansum,
    "means?|averages?|avg|moy|moyennes?|medias?|promedios?": np.nanmean,
    "m[eé]dian[ea]?": np.nanmedian,
    "m[ií]n(?:imum|imo)?": np.nanmin,
    "m[aá]x(?:imum|imo)?": np.nanmax,
    r"sd|std|st\.? ?dev|standard deviation|cart[- ]type|desviaci[oó]n": partial(np.nanstd, ddof=1),
    "count|effectif|recuento": lambda block, axis: np.isfinite(block).sum(axis),
}
_KEYWORD = "(?i)(?:^|[^a-z])(?:{})(?:[^a-z]|$)"
_LABEL = _KEYWORD.format("|".join(_STATISTICS))
_TOTAL_LABEL = f"{_LABEL}|.*tot"
_MIN_SCORE, _LABEL_SCORE, _FOOTER_SCORE, _CELL_SCORE = 16, 6, 9, 3
_WINDOW_ROW_COUNT = 20_000  # the longest block that an unlabelled subtotal may follow
_MAX_FAILURE_COUNT = 30  # bounds the time spent on records that resemble summaries


def find_summary_rows(body: pd.DataFrame, rows: np.ndarray, records: set[int], source: SourceMetadata) -> list[int]:
    """Find the rows that contain a statistic of the block of rows above them, or below them.

    Parameters
    ----------
    body : DataFrame
        The rows below the header.
    rows : ndarray of int
        Ascending indices of the rows of `body` to examine.
    records : set of int
        Indices of the rows that the user declared to be data.
    source : SourceMetadata
        The decimal separator and the row numbering.

    Raises
    ------
    InputError
        If the values of a labelled row neither confirm nor refute its label.
    """
    columns = [_convert_to_floats(column, source.decimal or ".") for _, column in body.items()]
    labels = {row: label for _, column in body.items() for row, label in _find_labels(column).items()}
    label_counts, records = Counter(labels.values()), set(records)
    directions = [rows[::-1], rows] if labels.keys() & rows[:1].tolist() else [rows]
    while directions:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # statistics of empty columns
            scores = _Scanner(columns, directions[0], labels, records).score_rows()
        # Rows with one keyword pool their evidence. A recurring label that seldom or never matches is a category.
        keywords = {
            row: re.findall(_LABEL, labels[row])[0].lower().strip(" -:") if row in labels else "" for row in scores
        }
        matched_counts, pooled_scores = Counter(map(labels.get, scores)), Counter[str]()
        for row, score in scores.items():
            pooled_scores[keywords[row]] += int(score)
        weak = {row for row in scores if pooled_scores[keywords[row]] < _MIN_SCORE}
        categories = {label for label, count in label_counts.items() if 0 < 2 * matched_counts[label] <= count}
        categories |= {labels[row] for row in weak & labels.keys() if label_counts[labels[row]] > 2}
        refuted = {row for row in labels if labels[row] in categories and scores.get(row, 0) < 2 * _MIN_SCORE} - records
        if refuted := refuted or {row for row in weak if row not in labels or scores[row] < 0}:
            records |= refuted
        elif weak:
            numbers = [source.get_row_number(row) for row in sorted(weak)]
            raise InputError(
                f"The label {labels[min(weak)]!r} in {source.format_row(min(weak))} suggests a total or other summary, "
                f"but the values neither confirm nor refute it. Set read_table's skip_rows={numbers} (--skip-rows) "
                f"to drop it, or keep_rows={numbers} (--keep-rows) if it is a record."
            )
        elif scores:
            return list(scores)
        else:
            del directions[0]
    return []


class _Scanner:
    """One pass over `rows`, which excludes each summary that it finds from the later blocks."""

    def __init__(self, columns: list[np.ndarray], rows: np.ndarray, labels: dict[int, str], records: set[int]) -> None:
        self.columns, self.rows, self.labels, self.records = columns, rows, labels, records
        self.is_data, self.is_labelled = np.ones(len(rows), bool), np.isin(rows, list(labels))
        self.blank_mask = np.arange(len(columns)) == 0  # the empty cells of the latest summary
        self.footer_start = len(rows) - int(np.argmin(self.is_labelled[::-1]))

    def score_rows(self) -> dict[int, float]:
        """Return the score of each row that is consistent with being a summary."""
        scores, start, block_start, failure_budget = dict[int, float](), 0, 0, _MAX_FAILURE_COUNT
        while start < len(self.rows):
            for position in self._iterate_candidates(start):
                if self.rows[position] in self.records or (failure_budget < 0 and position < self.footer_start - 1):
                    continue
                block_start = start if position > start else block_start  # consecutive summaries share a block
                if (score := self._score_candidate(block_start, position)) is not None:
                    break
                failure_budget -= 1
            else:
                break
            scores[int(self.rows[position])], self.is_data[position], start = score, False, position + 1
            failure_budget += _MAX_FAILURE_COUNT if score >= _MIN_SCORE else 0
            self.blank_mask = np.isnan(self._get_values(position, start)[0])
        return scores

    def _get_values(self, start: int, stop: int) -> np.ndarray:
        return np.array([column[self.rows[start:stop]] for column in self.columns]).T

    def _iterate_candidates(self, start: int) -> Iterator:
        """Yield the rows that are labelled, equal a running sum, have the blanks of `blank_mask`, or end the table."""
        for low, high in (0, 64), (64, _WINDOW_ROW_COUNT):
            values = self._get_values(start, start + high)
            is_sum = (np.abs(np.nancumsum(values, 0) / values - 2) < 1e-3).any(1)
            is_blank = np.isnan(values[:, self.blank_mask]).all(1) & self.blank_mask.any()
            yield from start + low + np.flatnonzero((is_sum | is_blank | self.is_labelled[start : start + high])[low:])
        yield from start + high + np.flatnonzero(self.is_labelled[start + high :])
        tail = np.abs(self._get_values(-1000, len(self.rows)))
        rows, last_row = self.rows[self.is_data], self.rows[-1]
        deviations = (abs(np.nanmean(column[rows]) - column[last_row]) for column in self.columns)
        if (tail[-1] > np.nanmax(tail[:-1], 0, initial=0)).any() or not any(value > 0.51 for value in deviations):
            yield len(self.rows) - 1

    def _score_candidate(self, start: int, position: int) -> float | None:
        """Compare a row with the block since `start`, and failing that with the block that matches most sums."""
        label, is_footer = self.labels.get(self.rows[position]), position >= self.footer_start
        row, block = self._get_values(position, position + 1)[0], self._get_values(start, position)
        score = _score_row(row, block[self.is_data[start:position]], label, is_footer)
        is_last = position >= self.footer_start - 1
        if (score or 0) <= 0 and (label or is_last or np.isnan(row).sum() >= self.blank_mask.sum() > 0):
            start = 0 if is_last else max(0, position - _WINDOW_ROW_COUNT)
            block = self._get_values(start, position)[self.is_data[start:position]][::-1]
            hit_counts = np.isclose(np.nancumsum(block, 0)[1:] / row, 1, 1e-9).sum(1)
            # One column matches a block of arbitrary length too often by chance.
            length = hit_counts.argmax() + 2 if hit_counts.max(initial=0) > 1 else len(block)
            other_score = _score_row(row, block[:length], label, is_footer) or 0
            score = other_score if other_score >= (_LABEL_SCORE if label else _MIN_SCORE) else score
        return _MIN_SCORE if is_footer and not self.is_data[position - 1] else score


def _score_row(row: np.ndarray, block: np.ndarray, label: str | None, is_footer: bool) -> float | None:
    """Score `row` as a summary of `block`: None if refuted, 0 if approximate, and -1 if it repeats a single row."""
    if not len(block):
        return None
    statistic = _get_statistic(label)
    magnitude, peak, term_counts = np.abs(row), np.nanmax(np.abs(block), 0), (np.abs(block) > 0).sum(0)
    tolerance = 0.51 * 10.0 ** -sum(np.round(row, digits) != row for digits in range(7))  # of a rounded value
    is_compared = (magnitude > 0) & np.isfinite(peak) & (block != row).any(0)  # not a zero, or a key such as the year
    blank_count = np.sum(np.isnan(row) & ~np.isnan(block).any(0))
    if len(block) == 1:
        return -1 if (label or blank_count) and (magnitude > 0).any() and not is_compared.any() else None
    # Round numbers match by chance more often: 500 + 500 = 1000 is no more evidence than 1 + 1 = 2.
    step = np.gcd.reduce(np.rint(np.nan_to_num([row, *block[:100]], posinf=0) * 1000).astype(np.int64), 0) / 1000
    is_mean = np.abs(row - np.nanmean(block, 0)) <= tolerance
    if statistic in (np.nansum, np.nanmean) and len(block) > 2 and is_mean[is_compared].all():
        score = np.log2(np.nanstd(block, 0) / np.maximum(step, 2 * tolerance))[is_compared].clip(0).sum()
        if (score := score + _CELL_SCORE * bool(blank_count)) >= _MIN_SCORE:
            return score
    error = np.abs(row - statistic(block, axis=0))
    if statistic is np.nansum:
        tolerance *= np.where(row % 1, np.sqrt(term_counts + 1), 1)  # the terms may be rounded too
        is_match, is_large = (error <= tolerance) | (np.isinf(row) & bool(label)), is_compared & (magnitude > peak)
        is_hit = is_large & is_match
        is_near = is_large & ~is_hit & (error < magnitude / np.where(magnitude > 2 * peak, 2, 20))
        is_compared &= ~is_match & ~is_near & ~is_mean
        bits = np.log2(np.nansum(np.abs(block), 0) / np.maximum(step, tolerance)) + np.minimum(term_counts - 2, 10)
    else:
        is_hit = is_compared & ((error <= tolerance) | np.isinf(row))
        is_near, bits = np.zeros(len(row), bool), np.where((row % 1 > 0) | (len(block) > 4), _CELL_SCORE, 0.5)
        is_compared &= error > tolerance
    miss_count = np.sum(is_compared & ~is_hit)
    score = bits[is_hit].sum() + _CELL_SCORE * (min(blank_count, 3) - miss_count)
    if label:  # "Baie de Somme" below only two rows may be their sum by chance
        score += _LABEL_SCORE + _FOOTER_SCORE * bool(is_footer and (len(block) > 2 or re.match(_TOTAL_LABEL, label)))
    is_consistent = is_hit.sum() + is_near.sum() > miss_count
    if is_hit.any() and (score >= _LABEL_SCORE if is_consistent else bits[is_hit].sum() >= _MIN_SCORE + miss_count):
        return max(score, _LABEL_SCORE)
    if label and is_footer and blank_count and re.fullmatch(_LABEL, label):  # it lacks cells that every record has
        return _MIN_SCORE * ("tot" in label.lower())
    return 0 if label and is_consistent else None


def _get_statistic(label: str | None) -> Callable:
    """Return the statistic that `label` names, by default the sum. In "Total mean", it is the mean."""
    matches = [_STATISTICS[words] for words in _STATISTICS if label and re.search(_KEYWORD.format(words), label)]
    return (matches or [np.nansum])[-1]


def _find_labels(column: pd.Series) -> dict[int, str]:
    """Return the cells that name a statistic, by row. Subtotals recur, so both ends of the column suffice to tell."""
    if column.dtype.kind != "O":
        return {}
    sample = pd.concat([column.head(_WINDOW_ROW_COUNT), column.tail(_WINDOW_ROW_COUNT)]).drop_duplicates()
    if not sample.astype(str).str.contains(_LABEL).any():
        return {}
    return column[column.astype(str).str.contains(_LABEL)].str.strip().to_dict()


def _convert_to_floats(column: pd.Series, decimal: str) -> np.ndarray:
    """Return the numbers in `column`: inf for an uncalculated formula, and 0 for each cell of a text column."""
    if column.dtype.kind in "iuf":
        return column.to_numpy()
    if all(np.isnan(parse_number(cell, decimal)) for cell in column.head(1000).dropna().head(5)):
        return np.where(column.isna(), np.nan, 0)
    cells = FactorizedColumn.from_column(column)
    numbers = [np.inf if cell == UNCALCULATED_FORMULA else parse_number(cell, decimal) for cell in cells.values]
    return cells.expand_to_rows(np.array(numbers, float), np.nan)
