"""The field options that `match` and `map` share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from xiphias.cli.options import Command


class CommaSeparatedList(click.ParamType):
    """A comma-separated list of values of one type."""

    def __init__(self, value_type: Callable[[str], Any], name: str) -> None:
        self.value_type, self.name = value_type, name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        try:
            return [self.value_type(part.strip()) for part in value.split(",")] if isinstance(value, str) else value
        except ValueError:
            self.fail(f"{value!r} is not of the form {self.name}.", param, ctx)


def create_mapping_option(
    flag: str, key: str, metavar: str, help_text: str, value_type: Any = click.STRING, *, required: bool = False
) -> Callable:
    """Create a repeatable NAME=VALUE option whose value is a dict."""

    def parse_items(ctx: click.Context, param: click.Parameter, arguments: tuple[str, ...]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for item in arguments:
            name, _, value = (part.strip() for part in item.partition("="))
            if not name or not value:
                raise click.BadParameter(f"{item!r} is not of the form {metavar}.")
            if name in values:
                raise click.BadParameter(f"{name!r} is given twice.")
            values[name] = value_type.convert(value, param, ctx)
        return values

    return click.option(
        flag, key, multiple=True, required=required, callback=parse_items, metavar=metavar, help=help_text
    )


# Keyed by the Field attribute that each option sets.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "source": ("--field", "NAME=FILES:VARIABLE", "A NetCDF file, or a pattern such as 'sst/*.nc'. May be repeated."),
    "level": ("--level", "NAME=VALUE", "The depth or other level to select, if a field has several.", click.FLOAT),
    "axes": (
        "--axes",
        "NAME=LAT,LON[,TIME]",
        "A field's coordinate variables. [default: detected]",
        CommaSeparatedList(str, "A,B"),
    ),
    "period": (
        "--period",
        "NAME=PERIOD",
        "The days that a timestamp covers: day, month, season, 8d-start, 7d-middle..., climatology or always.",
    ),
    "time_units": ("--time-units", "NAME=UNITS", "Such as 'days since 1950-01-01'. [default: from the files]"),
    "units": ("--units", "NAME=UNITS", "A field's units, if its attribute is absent or wrong. Nothing is converted."),
    "interpolation": ("--interpolation", "NAME=METHOD", "linear, nearest (classes) or circular. [default: detected]"),
}


def add_field_options(required: bool) -> Callable[[Command], Command]:
    """Return a decorator that adds the field options to a command, which receives them as `fields`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def invoke_with_fields(**arguments: Any) -> Any:
            fields = _build_fields({key: arguments.pop(key) for key in _OPTIONS})
            return command(**arguments, fields=fields or None)

        decorated: Command = invoke_with_fields
        for key, (flag, *rest) in reversed(_OPTIONS.items()):
            decorated = create_mapping_option(flag, key, *rest, required=required and key == "source")(decorated)
        return decorated

    return decorate


def _build_fields(values_by_option: dict[str, dict[str, Any]]) -> dict[str, Any]:
    from xiphias.errors import InputError, suggest_closest_match
    from xiphias.ocean.field import Field, resolve_fields

    names = values_by_option["source"]
    for key, values in values_by_option.items():
        if unknown := [name for name in values if name not in names]:
            raise InputError(
                f"{_OPTIONS[key][0]} names {unknown[0]!r}, which is not a field."
                f"{suggest_closest_match(unknown[0], names)}"
            )
    fields = {name: Field(**{key: values.get(name) for key, values in values_by_option.items()}) for name in names}
    return resolve_fields(fields) if fields else {}


def find_field_paths(fields: dict[str, Any] | None) -> list[Path]:
    """Return every input file of `fields`, so that no output overwrites one."""
    return [path for field in (fields or {}).values() for path in field.find_paths()]
