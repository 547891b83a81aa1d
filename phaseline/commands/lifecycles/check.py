"""`phaseline lifecycles check`."""

from pathlib import Path
from typing import Annotated

import typer

from lifecycles.declared.declaration import Declaration
from phaseline.commands.shared.options import Config
from phaseline.settings.loading import config_path, load_settings
from schemas.errors import WrongCall


def _summary(declaration: Declaration) -> str:
    states = declaration.states.values()
    parts = [
        f"named by {', '.join(declaration.names)}",
        f"states: {len(states)}, ends: {sum(each.end for each in states)}" if states else "any type is a state",
        declaration.member and f"members of the kind {declaration.member_kind}",
        "with probes" if declaration.probes else None,
    ]
    return f"{declaration.name} is valid: {'; '.join(filter(None, parts))}"


def check(
    file: Annotated[Path | None, typer.Argument(help="The config file. --config names it too.")] = None,
    config: Config = None,
) -> None:
    """Check a config file, and name the line of each fault in its lifecycles."""
    if file and config:
        raise WrongCall("give FILE or --config, not both")
    if declarations := load_settings(file or config).lifecycles:
        print("\n".join(map(_summary, declarations)))
    elif path := config_path(file or config):
        raise WrongCall(f"{path} declares no lifecycle; list them under `lifecycles`")
    else:
        raise WrongCall("name the config file, or set PHASELINE_CONFIG")
