"""A group of commands that imports a command's module only when that command is wanted."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from schemas.errors import WrongCall


class Listed(NamedTuple):
    place: str  # of a function or a Typer, as `module:name` under `phaseline.commands`
    summary: str  # the first paragraph of its help; a test compares the two


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given several, of which Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise WrongCall(f"{option.opts[0]} is given more than once, and takes only one value")
        return super().parse_args(ctx, args)


class _OnDemand(Mapping[str, Any]):
    def __init__(self, listing: Mapping[str, Listed]) -> None:
        self._listing = listing

    def __getitem__(self, name: str) -> Any:
        found, holder = resolve_name(f"phaseline.commands.{self._listing[name].place}"), typer.Typer()
        if isinstance(found, typer.Typer):
            for command in found.registered_commands:
                command.cls = _Command
            holder.add_typer(found, name=name)
        else:
            holder.command(name, cls=_Command)(found)
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._listing)

    def __len__(self) -> int:
        return len(self._listing)


def lazy_group(listing: Mapping[str, Listed]) -> type[TyperGroup]:
    """For `Typer(cls=...)`. The group's `commands` are the real ones, and its help lists them without importing any."""

    class LazyGroup(TyperGroup):
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "commands": _OnDemand(listing)})

        def format_help(self, ctx: Any, formatter: Any) -> None:
            summaries = [TyperCommand(name, help=each.summary) for name, each in listing.items()]
            outline = TyperGroup(name=self.name, help=self.help, params=self.params, commands=summaries)
            outline.format_help(ctx, formatter)

    return LazyGroup
