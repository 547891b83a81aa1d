"""Gather the settings. A flag beats a PHASELINE_* variable, which beats the config file."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import SecretStr, ValidationError
from pydantic_settings import SettingsError

from lifecycles.declared.faults import BadDeclaration, Fault
from phaseline.settings.lines import lines_of
from phaseline.settings.model import ADDRESSES, Settings
from phaseline.settings.sources import PREFIX, Variables, read_config, read_secret
from schemas.errors import WrongCall

SECRETS = [
    name
    for name, field in Settings.model_fields.items()
    if name in ADDRESSES or SecretStr in (field.annotation, *get_args(field.annotation))
]
_FILES = {f"{name}_file": name for name in SECRETS}
_NAMES = [*Settings.model_fields, *_FILES]

_MOST_FAULTS = 20

_Spelling = Callable[[str], str]


def _variable(name: str) -> str:
    return f"{PREFIX}{name}".upper()


def _flag(name: str) -> str:
    return f"--{name}".replace("_", "-")


def _variables() -> dict[str, Any]:
    source = Variables(Settings)
    try:
        return {name.removeprefix(PREFIX): value for name, value in source.env_vars.items()} | source()
    except SettingsError as error:
        if "notify" in str(error):
            raise WrongCall('PHASELINE_NOTIFY must be a JSON array of routes, such as [{"to": "ADDRESS"}]') from None
        if "findings" in str(error):
            raise WrongCall("PHASELINE_FINDINGS must be a JSON object by rule") from None
        if "lifecycles" in str(error):
            raise WrongCall("PHASELINE_LIFECYCLES must be a JSON array of declarations") from None
        raise WrongCall("PHASELINE_POLICIES must be a JSON array of policies") from None


def _check_names(values: dict[str, Any], spell: _Spelling, where: str) -> None:
    for name in values:
        if "://" in name:  # It may be a secret.
            raise WrongCall(f"an address stands in place of a setting's name{where}; write it as a value")
        if name not in _NAMES:
            nearest = get_close_matches(name.lower(), _NAMES, 1)
            hint = f"did you mean {spell(nearest[0])}?" if nearest else "docs/operators/settings.md lists them"
            raise WrongCall(f"{spell(name)}{where}: there is no such setting; {hint}")
        if name in _FILES and _FILES[name] in values:
            raise WrongCall(f"give {spell(_FILES[name])} or {spell(name)}{where}, not both")


def _gather(config: Path | None, flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Each setting's value, and the place that it came from."""
    variables = _variables()
    variables.pop("config", None)
    path = config_path(config)
    sources: list[tuple[dict[str, Any], _Spelling, str]] = [
        ({"lifecycles": [], **read_config(path)} if path else {}, "`{}`".format, f" in {path}"),
        (variables, _variable, ""),
        (flags, _flag, ""),
    ]
    strongest, places = dict[str, tuple[str, Any]](), dict[str, str]()
    for values, spell, where in sources:
        _check_names(values, spell, where)
        for name, value in values.items():
            setting = _FILES.get(name, name)
            strongest[setting], places[setting] = (name, value), spell(name) + where
    return {
        setting: read_secret(value, places[setting]) if name in _FILES else value
        for setting, (name, value) in strongest.items()
    }, places


def _placed(faults: Sequence[Fault], place: str, config: Path | None) -> str:
    """One line for each fault in the declarations, in the order of the file."""
    shown = faults[:_MOST_FAULTS]
    if config and place.endswith(f" in {config}") and config.is_file():  # A pipe cannot be read again.
        numbers = lines_of(config, [("lifecycles", *fault.path) for fault in shown])
        placed = sorted(zip(numbers, shown, strict=True), key=lambda pair: pair[0])
        lines = [f"{config}, line {number}: {fault.text}" for number, fault in placed]
    else:
        lines = [f"{place}: {fault.text}" for fault in shown]
    if len(faults) > 1:
        first = f"; these are the first {len(shown)}" if len(shown) < len(faults) else ""
        lines.insert(0, f"the declarations have {len(faults)} faults{first}")
    return "\n".join(lines)


def config_path(given: Path | None) -> Path | None:
    named = given or Variables(Settings).env_vars.get(f"{PREFIX}config")
    return Path(named) if named else None


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    try:
        values, places = _gather(config, {name: value for name, value in flags.items() if value is not None})
    except ValueError as error:
        raise WrongCall(str(error)) from None
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(bad := fault.get("ctx", {}).get("error"), BadDeclaration):
            raise WrongCall(_placed(bad.faults, places["lifecycles"], config_path(config))) from None
        cause = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:  # Several settings disagree, and the cause names them.
            raise WrongCall(cause) from None
        name, *inner = fault["loc"]
        entry = f", entry {inner[0] + 1}" if inner and isinstance(inner[0], int) else ""
        raise WrongCall(f"{places.get(str(name), f'`{name}`')}{entry}: {cause}") from None
