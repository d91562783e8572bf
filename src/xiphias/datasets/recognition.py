"""Recognition of the columns that hold positions, times and groups. A name suggests a role; the values confirm it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from xiphias.datasets.columns import ColumnReader
from xiphias.tables.cells import NUMERIC_MISSING_MARKERS, FactorizedColumn

YEAR_RANGE = (1800, 2200)

_MIN_PLAUSIBLE_FRACTION = 0.8  # of the recorded cells; the others are reported as invalid when the column is read
_MAX_SAMPLED_CELLS = 2000
_MIN_DATED_FRACTION = 0.5  # a sparser date column gives way to a year column
_START_WORDS = "start|begin|beg|shoot|shot|set|setting|debut|début|deb|filage|inicio|ini|from|first|s|1"
_END_WORDS = "end|stop|haul|hauling|fin|final|virage|to|last|e|2"
_AFFIX = rf"(?:{_START_WORDS}|{_END_WORDS}|mid|mean|avg|dec|decimal|gps|dd|deg|degrees?)?"
_LATITUDE = re.compile(rf"({_AFFIX})lat(?:i|itude?|itudine)?({_AFFIX}[ns]?|c?\d+)")
_LONGITUDE = re.compile(rf"({_AFFIX})(?:lng|lon(?:g|gi|gitude?|gitudine)?)({_AFFIX}[ew]?|c?\d+)")
_EASTING = re.compile(rf"({_AFFIX})(?:eastings?|utme|utmx|xutm|xcoord|coordx)({_AFFIX})")
_NORTHING = re.compile(rf"({_AFFIX})(?:northings?|utmn|utmy|yutm|ycoord|coordy)({_AFFIX})")
_PROJECTION_WORDS = {"utm", "coord", "coordinate", "km", "m", "proj", "lambert", "pos", "position"}
_NOT_A_POSITION = {"min", "minute", "minutes", "sec", "seconds", "error", "err", "sd", "hemisphere", "port", "range"}

_YEAR_WORDS = {"year", "yr", "yyyy", "année", "annee", "an", "año", "ano", "anno", "anio", "jahr"}
_MONTH_WORDS = {"month", "mon", "mo", "mm", "mnth", "mth", "mois", "mes", "mês", "monat"}
_DAY_WORDS = {"day", "dd", "jour", "dia", "día", "tag"}
_CALENDAR_WORDS = _YEAR_WORDS | _MONTH_WORDS | _DAY_WORDS | {"of", "julian", "doy", "yday", "week", "quarter", "season"}
_NOT_A_FISHING_TIME = {"birth", "born", "built", "build", "class", "created", "creation", "création", "updated"}
_NOT_A_FISHING_TIME |= {"update", "modified", "maj", "entered", "entry", "saisie", "calculation", "export", "loaded"}

_TRIP_WORDS = {"trip", "voyage", "marée", "maree", "sortie", "viaje", "marea", "viagem", "deployment"}
_CLUSTER_WORDS = {"cruise", "campagne", "campaign", "survey", "vessel", "ship", "boat", "navire", "bateau", "barco"}
_CLUSTER_WORDS |= {"buque", "skipper", "captain", "observer", "station", "stn", "site", "transect", "reef", "lake"}
_CLUSTER_WORDS |= {"haul", "tow", "trait", "lance", "set", "season", "saison", "stratum", "rectangle"} | _YEAR_WORDS
_LABEL_WORDS = {"id", "no", "n", "nr", "num", "number", "code", "key", "name", "nom", "numéro", "numero", "de", "du"}
_LABEL_WORDS |= {"identifier", "identifiant", "uid", "ref", "fishing", "obs", "log", "seq"}
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{3})(?=[a-z]{1,2}$)")
_NUMBERS_IN_TEXT = re.compile(r"[NSEWO+−-]?\s*(\d+)\D?.*", re.IGNORECASE)


class PositionColumns(NamedTuple):
    """One column each of latitude and longitude, or two for a line's ends; or else projected coordinates."""

    lat: tuple[str, ...] = ()
    lon: tuple[str, ...] = ()
    coordinates: tuple[str, ...] = ()


def split_name(name: object) -> list[str]:
    """Split a column name such as haul_no, HaulNo, 'Haul no.' or SWOmt into lower-case words."""
    return re.findall(r"[^\W_]+", _CAMEL_CASE_BOUNDARY.sub(" ", str(name)).casefold())


def recognize_positions(reader: ColumnReader, names: Sequence[str], inputs: Iterable[str]) -> PositionColumns:
    """Find the position columns among `names`. Columns named only x and y count unless they are among `inputs`."""
    candidates = [name for name in names if not _NOT_A_POSITION.intersection(split_name(name))]
    pairs = _pair_columns(reader, candidates, _LATITUDE, _LONGITUDE)
    geographic = [
        pair for pair in pairs if _holds_degrees(reader, pair[0], 90) and _holds_degrees(reader, pair[1], 360)
    ]
    if geographic:
        lat, lon = zip(*_select_line_ends(geographic), strict=True)
        return PositionColumns(lat, lon)
    # Columns named as degrees whose values are larger, such as metres, still measure distance.
    pairs = [pair[::-1] for pair in pairs] + _pair_columns(reader, candidates, _EASTING, _NORTHING)
    pairs += [
        pair
        for pair in _pair_columns(reader, candidates, re.compile("()x()"), re.compile("()y()"))
        if (words := set(split_name(pair[0])) - {"x"}) <= _PROJECTION_WORDS and (words or not {*pair} & {*inputs})
    ]
    numeric = (pair for pair in pairs if all(reader.infer_kind(name) == "number" for name in pair))
    return PositionColumns(coordinates=next(numeric, ()))


def _pair_columns(
    reader: ColumnReader, names: Sequence[str], first_pattern: re.Pattern[str], second_pattern: re.Pattern[str]
) -> list[tuple[str, str]]:
    """Pair the names that differ only in a word that matches each pattern, those with most distinct values first."""
    first, second = (_index_by_qualifier(names, pattern) for pattern in (first_pattern, second_pattern))
    pairs = [(name, second[qualifier]) for qualifier, name in first.items() if qualifier in second]
    if not pairs and len(first) == len(second):  # such as "Lat (N)" and "Long (W)"
        pairs = list(zip(first.values(), second.values(), strict=True))
    return sorted(pairs, key=lambda pair: -reader.table[pair[0]].nunique()) if len(pairs) > 1 else pairs


def _index_by_qualifier(names: Sequence[str], pattern: re.Pattern[str]) -> dict[tuple[str, ...], str]:
    return {qualifier: name for name in names if (qualifier := _get_qualifier(name, pattern)) is not None}


def _get_qualifier(name: str, pattern: re.Pattern[str]) -> tuple[str, ...] | None:
    """Return the words of `name` other than the one that `pattern` matches, or None if it matches none."""
    words = split_name(name)
    for index, word in enumerate(words):
        if match := pattern.fullmatch(word):
            return (*words[:index], *filter(None, match.groups()), *words[index + 1 :])
    return None


def _select_line_ends(pairs: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    """Return the pairs of a line's start and end, if there are such, and otherwise the first pair."""
    starts, ends = (
        [pair for pair in pairs if any(re.fullmatch(words, word) for word in _get_qualifier(pair[0], _LATITUDE) or ())]
        for words in (_START_WORDS, _END_WORDS)
    )
    starts = [pair for pair in starts if pair not in ends]  # "set_end_lat" has words of both
    return [starts[0], ends[0]] if starts and ends else pairs[:1]


def _holds_degrees(reader: ColumnReader, name: str, limit: float) -> bool:
    if reader.table[name].dtype.kind in "iuf":
        values = _get_recorded_numbers(reader, name)
        return len(values) > 0 and float(np.mean(np.abs(values) <= limit)) >= _MIN_PLAUSIBLE_FRACTION
    cells = FactorizedColumn.from_column(reader.table[name]).mask_missing(NUMERIC_MISSING_MARKERS)
    is_angle = [bool(_NUMBERS_IN_TEXT.fullmatch(label)) for label in cells.format_labels()[:_MAX_SAMPLED_CELLS]]
    return bool(is_angle) and float(np.mean(is_angle)) >= _MIN_PLAUSIBLE_FRACTION


def _get_recorded_numbers(reader: ColumnReader, name: str) -> np.ndarray:
    """Return the cells that are numbers, other than the usual sentinels. No cell raises an error."""
    values = pd.to_numeric(reader.table[name], errors="coerce").to_numpy(float, na_value=np.nan)
    return values[np.isfinite(values) & ~np.isin(values, (-99, -999, -9999, 999, 9999))]


def recognize_time(reader: ColumnReader, names: Sequence[str]) -> tuple[str, ...]:
    """Find the date column among `names`, or else year, month and day columns."""
    dates = [name for name in names if reader.infer_kind(name) == "date"]
    if len(dates) > 1:  # such as the dates of the set, of the landing and of the data entry
        dates = [name for name in dates if not _NOT_A_FISHING_TIME.intersection(split_name(name))]
        dates.sort(key=lambda name: -reader.table[name].nunique())
    components: list[str] = []
    for words, bounds in ((_YEAR_WORDS, YEAR_RANGE), (_MONTH_WORDS, (1, 12)), (_DAY_WORDS, (1, 31))):
        matches = [name for name in names if _is_date_component(reader, name, words, bounds)]
        if not matches:
            break
        components.append(min(matches, key=lambda name: len(split_name(name))))
    if dates and components:
        dated_fraction = reader.table[dates[0]].notna().mean()
        is_administrative = _NOT_A_FISHING_TIME.intersection(split_name(dates[0]))
        if is_administrative or dated_fraction < _MIN_DATED_FRACTION * reader.table[components[0]].notna().mean():
            return tuple(components)
    return tuple(dates[:1] or components)


def _is_date_component(reader: ColumnReader, name: str, words: set[str], bounds: tuple[int, int]) -> bool:
    name_words = split_name(name)
    if not words.intersection(name_words) or _NOT_A_FISHING_TIME.intersection(name_words):
        return False
    # Any small count passes for a month or day, as in "soak_day" or "mesh_mm", so these need an exact name.
    if bounds != YEAR_RANGE and not all(word in words | _LABEL_WORDS or _is_line_end(word) for word in name_words):
        return False
    values = _get_recorded_numbers(reader, name)
    is_valid = (values >= bounds[0]) & (values <= bounds[1]) & (values % 1 == 0)
    return len(values) > 0 and is_valid[values != -9].sum() >= _MIN_PLAUSIBLE_FRACTION * max(np.sum(values != -9), 1)


def is_calendar_name(name: str) -> bool:
    """Return whether `name` is that of a year or a part of one, as "month" or "day_of_year" but not "soak_day"."""
    words = {word for word in split_name(name) if word not in _LABEL_WORDS and not _is_line_end(word)}
    return bool(words) and words <= _CALENDAR_WORDS


def _is_line_end(word: str) -> bool:
    return bool(re.fullmatch(f"{_START_WORDS}|{_END_WORDS}", word))


def recognize_trips(reader: ColumnReader, names: Sequence[str]) -> list[str]:
    """Find the columns among `names` that label trips."""
    return [name for name in names if _labels_groups(reader, name, _TRIP_WORDS)]


def recognize_clusters(reader: ColumnReader, names: Sequence[str]) -> list[str]:
    """Find the columns among `names` that label trips, vessels, stations or other sets of correlated rows."""
    return [name for name in names if _labels_groups(reader, name, _TRIP_WORDS | _CLUSTER_WORDS)]


def _labels_groups(reader: ColumnReader, name: str, group_words: set[str]) -> bool:
    """Return whether `name` is a group word with only label words, as "trip_id" but not "trip_days", and repeats."""
    words = {word for word in split_name(name) if word not in _LABEL_WORDS}
    words = {word if word in _CLUSTER_WORDS else re.sub("(id|no|num|code|name)$", "", word) for word in words}
    if not words & group_words or words - group_words - _CLUSTER_WORDS:
        return False
    column = reader.table[name]
    return 1 < column.nunique() < column.count()


def recognize_identifier(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    """Find a column among `names` that is named as a label and has a different value in every row."""
    for name in names:
        is_label = (_LABEL_WORDS | _CLUSTER_WORDS | {"record", "sample"}).intersection(split_name(name))
        if is_label and table[name].dtype.kind not in "fM" and table[name].is_unique:
            return name
    return None
