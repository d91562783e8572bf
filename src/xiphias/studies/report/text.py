"""A study's headline, verdict and method as sentences."""

from collections.abc import Iterator
from math import isfinite
from textwrap import fill

from xiphias.studies.report.dependence import describe_dependence, describe_limitations, join_names
from xiphias.studies.result_groups import StudyResults
from xiphias.studies.significance.whitened_test import SIGNIFICANCE_LEVEL

_RMS_TOLERANCE = 0.005  # a smaller relative difference is reported as no difference
_MAX_RANKED_INPUT_COUNT = 15


def format_summary(results: StudyResults) -> str:
    """Return the whole result for a terminal."""
    verdict = [fill(sentence, 110, initial_indent="- ", subsequent_indent="  ") for sentence in format_verdict(results)]
    return "\n".join([*results.data.description, "", format_headline(results), *verdict, "", *_format_ranking(results)])


def format_headline(results: StudyResults) -> str:
    base, target, significance = results.data.base, results.data.target.name, results.significance
    p_value, leading = f"(p = {significance.p_value:.3g})", significance.leading_feature
    if leading and leading.kind == "missing" and leading.inputs[0] in significance.missing_only_inputs:
        name = leading.inputs[0]
        return f"There is a signal, in missing values: whether {name} is recorded predicts {target} {p_value}."
    if leading and significance.coordinate_only_inputs:
        names = join_names(leading.inputs)
        return f"There is a signal, in position or time alone: {target} varies with {names} {p_value}."
    claim = f"the other inputs add to what {join_names(base)} can tell of" if base else "the inputs predict"
    if significance.signal:
        return f"There is a signal: {claim} {target} {'' if base else 'better than chance would allow '}{p_value}."
    return f"No signal was found: nothing shows that {claim} {target} {p_value}."


def format_verdict(results: StudyResults) -> Iterator[str]:
    evaluation = results.evaluation
    yield from describe_dependence(results)
    yield (
        f"{format_fold_question(results)}, the model's held-out RMS is {evaluation.rms:.4g}, against "
        f"{evaluation.baseline_rms:.4g} for a constant: {_format_comparison(evaluation.rms, evaluation.baseline_rms)}."
    )
    if (spatial := evaluation.spatial) is not None:
        yield (
            f"In new areas, its held-out RMS is {spatial.rms:.4g}, against {spatial.baseline_rms:.4g} for a constant: "
            f"{_format_comparison(spatial.rms, spatial.baseline_rms)}."
        )
    if results.base_rms is not None:
        yield f"From {join_names(results.data.base)} alone the held-out RMS is {results.base_rms:.4g}."
    yield f"A network with no hidden layer has a held-out RMS of {evaluation.linear_rms:.4g}."
    if evaluation.auc is not None:
        yield f"The held-out AUC is {evaluation.auc:.3f}, where 0.5 is chance and 1 is perfect."
    yield from _describe_signal(results) if results.significance.signal else _describe_no_signal(results)


def format_fold_question(results: StudyResults) -> str:
    """Return the rows that `rms` describes, as the opening of a sentence."""
    roles = results.data.roles
    if not isinstance(results.provenance.settings["cv"], int):
        return "On the folds of cv"
    rows = "In other periods" if roles.time else "On new rows" if roles.group is None else "In new groups"
    return rows if results.data.positions is None else f"{rows} in the area already sampled"


def _describe_signal(results: StudyResults) -> Iterator[str]:
    coordinates = results.significance.coordinate_only_inputs
    if coordinates and set(results.data.inputs) - {*coordinates, *results.data.base}:
        yield (
            "No other input shows a relation beyond the dependence between rows. "
            f"To test only the others, put {join_names(coordinates)} in base."
        )
    for name in results.significance.missing_only_inputs:
        yield (
            f"Only the pattern of missing values of {name} is related to the target; its recorded values show no "
            "relation. Find out why they are missing."
        )
    if not _beats_baseline(results):
        yield (
            "The relation is of little use for prediction: "
            f"the model is no better than {_get_baseline_label(results)}, "
            "because the relation is weak or because the target drifts from one part of the table to another."
        )
    tested = results.explanation.importance.drop(index=list(results.data.base))
    importance = tested["importance"]
    if (largest := importance.iloc[0]) > 0 and not coordinates:
        tied = tuple(importance.index[importance >= max(largest - tested["spread"].iloc[0], largest / 2)][1:])
        tie = f", though its lead over {join_names(tied)} is within its spread" if tied else ""
        yield f"The {'added ' if results.data.base else ''}input that matters most is {tested.index[0]}{tie}."
    if (feature := results.significance.leading_feature) and feature.kind != "missing":
        shape = {"linear": "a monotonic effect", "category": "an effect"}.get(feature.kind, "a nonlinear effect")
        shape = shape if len(feature.inputs) == 1 else "an interaction"
        yield f"The test's strongest evidence is for {shape} of {join_names(feature.inputs)}."
    yield "A signal is an association among these rows, such as the places where people fished, not a cause."


def _describe_no_signal(results: StudyResults) -> Iterator[str]:
    if _beats_baseline(results):
        yield (
            f"The model does beat {_get_baseline_label(results)}, but that gain cannot be told from chance, "
            "or from a trend or spatial pattern that the target and the inputs merely share."
        )
    effect = results.significance.weakest
    if effect is not None and isfinite(effect):
        variance = "the variance that the base columns leave" if results.data.base else "the target's variance"
        yield (
            f"These data would have shown a relation worth {100 * effect:.2g}% of {variance}, on the test's scale, "
            "four times in five. A weaker one may have been missed."
        )
    else:
        yield "These data could not have shown even a very strong relation, so they are no evidence against one."
    yield from describe_limitations(results)


def format_method(results: StudyResults) -> Iterator[str]:
    data, significance = results.data, results.significance
    yield data.order_description
    yield (
        f"The folds are {data.fold_description}. Each was predicted by networks that were scaled, selected and "
        "trained on its training rows alone, and by a constant, the mean of those rows."
    )
    if "sample_weight" in results.provenance.settings:
        yield (
            "Sample weights apply to the networks, the constant, the errors, the importance and the response curves. "
            "The significance test is unweighted, so its p-value is about the rows as they were sampled. "
            "So is the calibration plot."
        )
    if results.evaluation.spatial is not None:
        yield "For the error in new areas, the same was done with folds of whole spatial blocks."
    quantity = f"{data.target.name} per unit of {data.target.effort}" if data.target.effort else data.target.name
    quantity += "" if data.target.threshold is None else ", with no threshold,"
    yield (
        f"The test fitted the covariance of {quantity} "
        f"between {significance.row_count:,} rows as if the inputs had no effect, and removed it from the target and "
        "from features of the inputs. It uses the same rows throughout: that step is not held out."
    )
    if data.base:
        yield f"The effects of {join_names(data.base)} were part of that covariance."
    yield (
        f"The test statistic, a soft maximum of the features' z-scores, is {significance.skill:.3g}. Flipping the "
        f"signs of the decorrelated target gave {len(significance.null_skills)} null values, of which "
        f"{(significance.null_skills >= significance.skill).sum()} were at least as large. A signal needs a p-value "
        f"of {SIGNIFICANCE_LEVEL} or less."
    )
    if significance.weakest is not None:
        yield (
            "To find the minimum detectable effect, effects of rising strength were simulated on the table's own "
            "inputs, each the product of two of them where there are two, and put to the same test."
        )


def format_prediction_label(results: StudyResults) -> str:
    target = results.data.target
    if target.is_binary:
        return target.description.replace("whether", "probability that", 1)
    return f"probability of each class of {target.name}" if target.classes else f"predicted {target.description}"


def _format_ranking(results: StudyResults) -> Iterator[str]:
    importance = results.explanation.importance
    shown = importance.head(_MAX_RANKED_INPUT_COUNT)
    width = max(len(str(name)) for name in ["input", *shown.index])
    yield f"{'input':{width}}  rise in held-out RMS when permuted  first in"
    for name, row in shown.iterrows():
        increase = f"{row['importance']:9.3g} ± {row['spread']:.2g}"
        yield f"{name!s:{width}}  {increase:34}  {row['leads']:4.0%} of seeds"
    if omitted_count := len(importance) - len(shown):
        yield f"and {omitted_count} more"
    if not results.significance.signal:
        yield "Without a signal, this ranking describes the model and is no evidence about the inputs tested."


def _beats_baseline(results: StudyResults) -> bool:
    baseline_rms = results.evaluation.baseline_rms if results.base_rms is None else results.base_rms
    return results.evaluation.rms < (1 - _RMS_TOLERANCE) * baseline_rms


def _get_baseline_label(results: StudyResults) -> str:
    return "the base columns alone" if results.data.base else "the constant"


def _format_comparison(rms: float, baseline_rms: float) -> str:
    if abs(rms - baseline_rms) <= _RMS_TOLERANCE * baseline_rms:
        return "about the same"
    return f"{abs(rms - baseline_rms) / baseline_rms:.1%} {'lower' if rms < baseline_rms else 'higher'}"
