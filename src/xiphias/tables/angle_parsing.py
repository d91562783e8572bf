"""Parsing of latitudes and longitudes in degrees, minutes and seconds."""

import re
from typing import Literal

type AxisName = Literal["latitude", "longitude"]

HEMISPHERE_SIGNS = {"latitude": {"N": 1, "S": -1}, "longitude": {"E": 1, "W": -1, "O": -1}}  # O is the French ouest
_NUMBER = r"\d+(?:\.\d*)?"
_ANGLE = re.compile(
    rf"""(?P<before>[NSEWO]?)\s*(?P<sign>[+-]?)(?P<degrees>{_NUMBER})
    (?:(?:\s*[°D:-]\s*|\s+|\s*(?P<between>[NSEWO])\s*)(?P<minutes>{_NUMBER})
       (?:(?:\s*[':-]\s*|\s+)(?P<seconds>{_NUMBER}))?)?
    \s*(?:''|["'°])?\s*(?P<after>[NSEWO]?)""",
    re.VERBOSE,
)
_ASCII_SYMBOLS = str.maketrans("º˚’′´‘″”“,−", "°°''''\"\"\".-")
_HEMISPHERE_NAMES = re.compile(r"NORTH|NORD|SOUTH|SUD|EAST|WEST|OUEST|EST")
# A hyphen is a sign if it follows a separator and touches the next number; otherwise it is the separator.
_INNER_SIGN = re.compile(r"(?<=\d)(\s*[°':]\s*|\s+)-(?=\d)")


def parse_angle(cell: str, axis: AxisName, max_digits: int = 0) -> tuple[float, str]:
    """Return the angle in degrees and its hemisphere letter, which may be empty. `max_digits` enables DDMM."""
    text = _HEMISPHERE_NAMES.sub(lambda word: word[0][0], cell.translate(_ASCII_SYMBOLS).upper().strip())
    found, signs = _ANGLE.fullmatch(_INNER_SIGN.sub(r"\1", text)), HEMISPHERE_SIGNS[axis]
    if not found:
        raise ValueError("it is not degrees, minutes and seconds")
    letter, sign = found["before"] + (found["between"] or "") + found["after"], found["sign"]
    if letter and letter not in signs:
        raise ValueError(f"its hemisphere must be one of {', '.join(signs)}")
    if inner_sign := _INNER_SIGN.search(text):
        if re.search("[1-9]", text[: inner_sign.start()]) and sign != "-" and not letter:
            raise ValueError("a minus sign may be on the minutes only if the degrees are zero or negative")
        sign = "-"
    parts = [part for part in found.group("degrees", "minutes", "seconds") if part]
    if letter and max_digits and len(parts) == 1:
        parts = _split_packed_angle(parts[0], axis, max_digits)
    if any("." in part for part in parts[:-1]) or any(float(part) >= 60 for part in parts[1:]):
        raise ValueError("minutes and seconds must be under 60, and only the last part may have decimals")
    if letter and sign and int(sign + "1") != signs[letter]:
        raise ValueError("its sign and its hemisphere disagree")
    magnitude = sum(float(part) / 60**index for index, part in enumerate(parts))
    return (-magnitude if sign == "-" or signs.get(letter) == -1 else magnitude), letter


def _split_packed_angle(number: str, axis: AxisName, max_digits: int) -> list[str]:
    """Split DDMM or DDMMSS. `max_digits`, the longest integer part in the column, shows whether it has seconds."""
    digit_count, limit = len(number.partition(".")[0]), 90 if axis == "latitude" else 180
    if digit_count <= 3 and (max_digits < 6 or "." in number):
        return [number]
    if digit_count >= 6 or (digit_count == 5 and max_digits >= 6):
        parts = [number[: digit_count - 4], number[digit_count - 4 : digit_count - 2], number[digit_count - 2 :]]
    else:
        parts = [number[: digit_count - 2] or "0", number[digit_count - 2 :]]
    is_mixed = max_digits >= 6 and digit_count < max_digits - 1
    if is_mixed or int(parts[0]) > limit:
        raise ValueError("its digits are ambiguous as packed degrees, minutes and seconds (DDMM or DDMMSS)")
    return parts
