"""Where settings come from: variables, the config file, and files that hold one secret each."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic_settings import EnvSettingsSource

PREFIX = "phaseline_"
_STANDARD = "tag:yaml.org,2002:"
_MAX_SECRET_BYTES = 1 << 16
_OF_THE_TESTS = re.compile(rf"{PREFIX}(conformance_dir|require_servers|fuzz|test_\w+)")
# Kubernetes gives a pod these for each Service in its namespace, such as `phaseline` or `phaseline-kafka`.
_OF_A_SERVICE = re.compile(
    r"\w+_(service_host|service_port(_\w+)?|port_\d+_(tcp|udp|sctp)(_proto|_port|_addr)?)=.*|\w+_port=(tcp|udp|sctp)://.*"
)


class Variables(EnvSettingsSource):
    """The PHASELINE_* variables that are meant as settings. `env_vars` has them by their names in lower case."""

    def _load_env_vars(self) -> Mapping[str, str | None]:
        return {
            name: value
            for name, value in super()._load_env_vars().items()
            if name.startswith(PREFIX)
            and not (_OF_THE_TESTS.fullmatch(name) or _OF_A_SERVICE.fullmatch(f"{name}={value}"))
        }


class _ConfigYaml(yaml.SafeLoader):
    """Reads the dataflow engine's spelling of a quorum, such as `!Percent 80`, and a declaration as it is written."""

    def construct_document(self, node: yaml.Node) -> Any:
        settings = node.value if isinstance(node, yaml.MappingNode) else ()
        for key in [key for key, _ in settings if key.value == "lifecycles"][1:]:
            raise yaml.MarkedYAMLError(problem="`lifecycles` is given twice; join the two", problem_mark=key.start_mark)
        for key, value in settings:
            if key.value in ("lifecycles", "findings") and value.tag != f"{_STANDARD}null":
                _keep_as_written(value, with_values=key.value == "lifecycles", seen=set())
        return super().construct_document(node)


def _keep_as_written(node: yaml.Node, with_values: bool, seen: set[yaml.Node]) -> None:
    """YAML would take the key `on` for true, and states such as `off`, `no` or `010` for false or a number.

    It would also drop the first of two equal keys without a word.
    """
    if node in seen:
        return
    seen.add(node)
    if isinstance(node, yaml.MappingNode):
        keys = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_STANDARD}merge":
                if with_values and key.value in keys:
                    problem = f"`{key.value[:80]}` is given twice; join the two, or rename one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                keys.add(key.value)
                key.tag = f"{_STANDARD}str"
            if value.tag != f"{_STANDARD}null":
                _keep_as_written(value, with_values, seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_as_written(item, with_values, seen)
    elif with_values and node.tag.startswith(_STANDARD) and node.value:
        node.tag = f"{_STANDARD}str"


_ConfigYaml.add_multi_constructor("!", lambda _, tag, node: f"{tag}({node.value})" if node.value else tag)


def _without_content(error: Exception) -> str:
    """Parsers quote the text that they stopped at, which may be a password."""
    cause = str(error)
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        cause = f"{error.problem} (at line {mark.line + 1}, column {mark.column + 1})"
    return " ".join(re.sub(r"""(?<!\w)(?!'.')['"].*['"]""", "...", cause).split())


def read_config(path: Path) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        content = path.read_bytes()
        values = (
            tomllib.loads(content.decode("utf-8-sig")) if path.suffix == ".toml" else yaml.load(content, _ConfigYaml)
        )
    except OSError as error:
        raise ValueError(f"cannot read the config file {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"the config file {path} is not valid: {_without_content(error)}") from None
    if not isinstance(values or {}, dict):
        raise ValueError(f"the config file {path} must hold settings by name, such as `port: 8700`")
    return {str(name): value for name, value in (values or {}).items()}


def read_secret(path: object, place: str) -> str:
    """Raises ValueError, which does not quote the path: the secret itself is often put there by mistake."""
    if not isinstance(path, str):
        raise ValueError(f"{place}: write the path of a file")
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_SECRET_BYTES + 1)
        secret = content.decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise ValueError(f"{place}: cannot read that file: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{place}: that is not a file of UTF-8 text") from None
    if not secret or len(content) > _MAX_SECRET_BYTES:
        raise ValueError(f"{place}: that file is {'over 64 KiB' if secret else 'empty'}")
    return secret
