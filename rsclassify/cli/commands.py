"""How a function and some option groups become a command."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import Field, fields
from typing import Any

import click

from rsclassify.options import FILE_METAVARS, Option, Options, flag_of

_TYPES = {"int": click.INT, "float": click.FLOAT}


class Command(click.Command):
    """Lists its options under their groups' headings."""

    def __init__(
        self, name: str, sections: dict[str, list[click.Parameter]], groups: Sequence[type[Options]], **details: Any
    ) -> None:
        super().__init__(name, params=[param for params in sections.values() for param in params], **details)
        self.sections = sections
        # Each grouped option and its default, for the QGIS plugin. As in the help, the first group to have it counts.
        self.described = {
            entry.name: (entry.metadata["option"], entry.default)
            for group in reversed(groups)
            for entry in fields(group)
        }

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Of a file option that is given twice, Click would silently keep the last."""
        for param, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if times > 1 and param.metavar in FILE_METAVARS and not param.multiple:
                raise click.UsageError(
                    f"{param.opts[-1]} takes one file, and was given {times}. Merge them first.", ctx
                )
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, params in self.sections.items():
            if records := [
                record for param in params if isinstance(param, click.Option) and (record := param.get_help_record(ctx))
            ]:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=26)


def command(
    name: str, own: Sequence[click.Parameter], *groups: type[Options], without: Collection[str] = ()
) -> Callable[[Callable[..., Any]], Command]:
    """The function gets `progress`, its `own` parameters, and those of the groups' options that the user gave.

    It returns a `Result`, which is printed as tables or as JSON.
    """
    sections = {"Options": list(own)}
    seen = set(without)
    for group in groups:
        params = sections.setdefault(group.__doc__ or "", [])
        params += [_parameter(entry) for entry in fields(group) if entry.name not in seen]
        seen |= {entry.name for entry in fields(group)}
    sections["Reporting"] = [
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON result on stdout."),
        click.Option(["--quiet", "-q"], is_flag=True, help="Print no progress and no tables; warnings still show."),
    ]

    needy = any(param.required for param in own)

    def decorate(function: Callable[..., Any]) -> Command:
        def callback(as_json: bool, quiet: bool, **values: Any) -> None:
            from rsclassify.cli.console import run

            source = click.get_current_context().get_parameter_source
            given = {
                key: value
                for key, value in values.items()
                if key not in seen or source(key) != click.core.ParameterSource.DEFAULT
            }
            run(lambda progress: function(progress=progress, **given), as_json, quiet)

        return Command(name, sections, groups, callback=callback, help=function.__doc__, no_args_is_help=needy)

    return decorate


def path_option(name: str, help: str, required: bool = True, short: str | None = None) -> click.Option:
    return click.Option([short or f"-{name[0]}", f"--{name}"], required=required, metavar="FILE", help=help)


def _parameter(entry: Field[Any]) -> click.Option:
    option: Option = entry.metadata["option"]
    names = [*filter(None, [option.short]), flag_of(entry.name, entry.default), entry.name]
    if option.kind == "flag":
        return click.Option(names, is_flag=True, flag_value=not entry.default, default=entry.default, help=option.help)
    metavar = option.metavar or {"path": "FILE", "int": "N", "float": "X"}.get(option.kind, "NAME")
    choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
    default = f" Default: {entry.default}." if entry.default else ""
    return click.Option(
        names,
        type=_TYPES.get(option.kind),
        multiple=option.kind == "texts",
        metavar=metavar,
        help=option.help + choices + default,
    )
