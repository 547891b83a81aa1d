"""`phaseline lifecycles show`."""

import re
from collections.abc import Iterator
from typing import Annotated

import typer

from lifecycles.catalog import Catalog
from lifecycles.declared.faults import quoted, way_out
from lifecycles.engine.model import Kind
from lifecycles.shipped import shipped_domains
from phaseline.client import with_client
from phaseline.commands.shared.fetcher import Fetcher
from phaseline.commands.shared.options import Config, IdleDataDir, Url, client_settings
from phaseline.settings.loading import config_path, load_settings
from schemas.errors import UserError, WrongCall
from schemas.times import format_duration

_COLOURS = {"bad": "#f8d0cc", "warning": "#fbe6b8", "busy": "#cfe0fa", "good": "#cdebd2"}
_PLAIN_ID = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
# Mermaid reads these as words of its own, in any case.
_KEYWORDS = re.compile(r"as|class|classdef|click|default|direction|end|href|note|root|scale|state|style|s\d+|acc.*")


def _text(name: str) -> str:
    """Mermaid would read most signs as markup."""
    return re.sub(r"[^\w ,.-]", lambda sign: f"#{ord(sign[0])};", name)


def diagram(kind: Kind) -> Iterator[str]:
    """The lines of a Mermaid state diagram. A state that any other may follow gets one arrow instead of many."""
    states = list(dict.fromkeys(kind.states))
    is_plain = {name: _PLAIN_ID.fullmatch(name) and not _KEYWORDS.fullmatch(name.lower()) for name in states}
    ids = {name: name if is_plain[name] else f"s{number}" for number, name in enumerate(states, 1)}
    yield "stateDiagram-v2"
    for name in states:
        limit = f" (stuck after {format_duration(kind.stuck_after[name])})" if name in kind.stuck_after else ""
        yield f'    state "{_text(name)}{limit}" as {ids[name]}' if limit or ids[name] != name else f"    {name}"
    following = {name: states if kind.moves is None else kind.moves.get(name, ()) for name in states}
    free = [name for name in states if len(states) > 2 and {*following[name], name} == {*states}]
    if free or not states:
        yield '    state "any state" as s0'
    for name in states:
        targets = ["s0"] if name in free else [ids[each] for each in following[name] if each != name]
        yield from (f"    {ids[name]} --> {target}" for target in targets + ["[*]"] * (name in kind.ends))
    for tone, colour in _COLOURS.items():
        if toned := [ids[name] for name in states if kind.tones.get(name) == tone]:
            yield f"    classDef tone_{tone} fill:{colour},color:#111"
            yield f"    class {', '.join(toned)} tone_{tone}"


def show(
    name: Annotated[str, typer.Argument(help="A declared lifecycle, or any kind.")],
    config: Config = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
) -> None:
    """Print a lifecycle's states and moves as a Mermaid diagram, from a config file or else from a server."""
    if config and (url or data_dir):
        raise WrongCall("give --config, --url or --data-dir, and only one of them")
    catalog = Catalog(shipped_domains(declarations=load_settings(config).lifecycles))
    if url or data_dir or not (name in catalog.kinds or config_path(config)):
        catalog = with_client(client_settings(url, data_dir), lambda client: Fetcher(client).catalog())
    if name not in catalog.kinds:
        known = list(dict.fromkeys([*catalog.declarations, *catalog.kinds]))
        raise UserError(f"there is no lifecycle {quoted(name)}; {way_out(name, known, 'kinds')}")
    declaration = catalog.declarations.get(name)
    print("\n".join(diagram(catalog.kinds[declaration.member_kind if declaration else name][1])))
