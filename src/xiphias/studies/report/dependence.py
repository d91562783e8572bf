"""What the significance test allowed for and what it could not detect, as a table and as sentences."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from xiphias.studies.result_groups import StudyResults
from xiphias.studies.significance.null_model import MAX_CLASSES

_MIN_CASE_COUNT = 10
_SOURCE_LABELS = {
    "space": "position",
    "space-time": "position and time",
    "space-season": "position and season",
    "segment": "runs of similar rows",
    "region": "areas of similar inputs",
    "base": "base columns",
    "independent": "single rows",
}


def join_names(names: Iterable[object]) -> str:
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def build_dependence_table(results: StudyResults) -> pd.DataFrame:
    """Return each source's fraction of the fitted variance, with the ranges of its largest component."""
    unit = "km" if results.data.positions is not None and results.data.positions.is_geographic else "units"
    components = pd.DataFrame(
        [
            (
                c.group or _SOURCE_LABELS.get(c.kind, c.kind),
                c.variance_fraction,
                c.spatial_range,
                c.range_days,
                c.range_rows,
            )
            for c in results.significance.components
        ],
        columns=["source", "variance_share", f"range_{unit}", "range_days", "range_rows"],
    ).set_index("source")
    components = components.astype(float).sort_values("variance_share", ascending=False, kind="stable")
    largest = components[~components.index.duplicated()]
    shares = components["variance_share"].groupby(level=0).sum()
    return largest.assign(variance_share=shares).sort_values("variance_share", ascending=False, kind="stable")


def describe_dependence(results: StudyResults) -> Iterator[str]:
    """Yield sentences on the dependence that the p-value allows for, and on the rows that it used."""
    data, test, roles = results.data, results.significance, results.data.roles
    groups = [component.group for component in test.components if component.group]
    sources = [f"position ({', '.join(map(str, sum(roles.positions, ())))})"] * test.uses_positions
    sources += [f"time ({', '.join(map(str, roles.time))})"] * test.uses_times
    sources += [f"groups ({', '.join(groups)})"] * bool(groups) + ["the order of the rows"] * test.uses_row_order
    if sources:
        yield f"The p-value allows for dependence in {join_names(sources)}."
    else:
        yield "The table has no order but that of the target, so the p-value takes its rows as independent."
    if not test.uses_positions:
        cause = "No positions were used" if data.positions is None else "Too few rows have a position"
        yield (
            f"{cause}, so spatial dependence was not ruled out: an input and a catch that are both smooth in space "
            "can pass for a signal. If the table has positions, name them with lat and lon."
        )
    if test.unlocated_row_count:
        yield f"{test.unlocated_row_count:,} rows have no position or no time, and were left out of the test."
    if test.repeated_row_count:
        yield f"{test.repeated_row_count:,} rows repeat the target of their group, which the test counts once."
    if test.is_subset:
        yield f"The test used a random subset of {test.row_count:,} of the {data.row_count:,} rows."
    if test.sort_inputs:
        yield (
            f"The table is sorted by {join_names(test.sort_inputs)}, so slow change down the rows counts as an effect "
            "of that. If the rows are in order of time, name the time column."
        )


def describe_limitations(results: StudyResults) -> Iterator[str]:
    """Yield, without a signal, sentences on effects that the test could not have detected."""
    test, target, observed = results.significance, results.data.target, results.evaluation.observed
    if test.signal:
        return
    if test.confounded_inputs:
        yield (
            f"This verdict says nothing about {join_names(test.confounded_inputs)}: an effect of that cannot be told "
            f"from the dependence between rows{' or from the base columns' if results.data.base else ''}."
        )
    if test.product_fraction < 1:
        yield f"With so many inputs, the test scored only {test.product_fraction:.0%} of their pairwise interactions."
    if len(target.classes) > MAX_CLASSES:
        yield f"The test covers only the {MAX_CLASSES} most frequent of the {len(target.classes)} classes."
    if target.classes and target.is_binary:
        case_count = round(min(np.mean(observed), 1 - np.mean(observed)) * test.row_count)
        if case_count < _MIN_CASE_COUNT:
            yield (
                f"The rarer outcome occurs in only {case_count} of the {test.row_count:,} rows tested: "
                "too few to take this verdict as evidence against a relation."
            )
