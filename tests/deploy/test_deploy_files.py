"""The files in deploy/ pass their own tools' checks, and ask nothing of Phaseline that it does not have."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import pytest
import typer

from phaseline.cli import app
from phaseline.settings.loading import load_settings
from tests.support.deployment import DEPLOY, ROOT, UNIT, phaseline_container, pod_specs, run, variables_of
from tests.support.services.programs import needed

COMPOSE = ["--file", DEPLOY / "compose/compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"(PHASELINE_\w+)=(\S+)", DOCKERFILE))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def settings_for(arguments, variables):
    """Raises if a command, a flag, a variable or a value is not Phaseline's."""
    command, arguments = typer.main.get_command(app), list(arguments)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context("phaseline", arguments)
    with patch.dict(os.environ, variables, clear=True):
        return load_settings()


@pytest.mark.parametrize(("arguments", "variables"), [(["api", "--hots", "a"], {}), (["api"], {"PHASELINE_HOTS": "a"})])
def test_the_check_notices_a_misspelling(arguments, variables):
    with pytest.raises(Exception, match=r"(?i)hots"):
        settings_for(arguments, variables)


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    needed("docker-compose")
    folder = tmp_path_factory.mktemp("compose")
    script = shutil.copy(DEPLOY / "compose/make-secrets", folder)
    subprocess.run([script], check=True)
    made = (folder / ".env").read_text()
    assert subprocess.run([script], capture_output=True).returncode and (folder / ".env").read_text() == made
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    return dict(line.split("=") for line in made.splitlines())


@pytest.fixture(scope="module")
def services(secrets):
    return json.loads(run("docker-compose", *COMPOSE, env=secrets))["services"]


def test_compose_mounts_what_exists_and_listens_on_loopback(services):
    mounts = [each for service in services.values() for each in service.get("volumes", ()) if each["type"] == "bind"]
    assert mounts and all(Path(each["source"]).exists() for each in mounts)
    assert Path(services["api"]["build"]["context"], services["api"]["build"]["dockerfile"]).exists()
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_compose_has_no_secret_of_its_own(services, secrets):
    for service in services.values():
        for name, value in service["environment"].items():
            assert not re.search("PASSWORD|TOKEN", name) or value in secrets.values()
    digest = sha256(services["grafana"]["environment"]["ANALYST_PASSWORD"].encode()).hexdigest()
    assert services["clickhouse"]["environment"]["ANALYST_PASSWORD_SHA256"] == digest
    for missing in secrets:
        variables = secrets | {missing: ""}
        done = subprocess.run([needed("docker-compose"), *COMPOSE], env=variables, capture_output=True, text=True)
        assert done.returncode and missing in done.stderr


@pytest.mark.parametrize("name", ["worker", "api"])
def test_composes_settings(services, secrets, name):
    settings = settings_for(services[name]["command"], IMAGE_VARIABLES | services[name]["environment"])
    assert f"://{settings.kafka}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert settings.clickhouse_password.get_secret_value() == secrets["CLICKHOUSE_PASSWORD"]


def test_composes_notifier(secrets):
    variables = secrets | {"NOTIFY": '[{"to": "unused://", "after": "0"}]'}
    notifier = json.loads(run("docker-compose", "--profile", "notify", *COMPOSE, env=variables))["services"]["notifier"]
    settings = settings_for(notifier["command"], IMAGE_VARIABLES | notifier["environment"])
    assert settings.notify[0].after == 0 and settings.token.get_secret_value() == secrets["READ_TOKEN"]
    assert [each["target"] for each in notifier["volumes"]] == [str(settings.data_dir)]


def test_the_manifests_settings(tmp_path):
    assert len(pod_specs()) == 5
    for name, spec in pod_specs().items():
        settings = settings_for(phaseline_container(name)["args"], IMAGE_VARIABLES | variables_of(name, tmp_path))
        token = "the-read-token" if name == "phaseline-notifier" else "the-write-token"
        assert (settings.token or settings.write_token).get_secret_value() == token
        assert spec["enableServiceLinks"] is False
        assert all(each["resources"]["requests"] and each["resources"]["limits"] for each in spec["containers"])


def test_the_image(services):
    assert settings_for(json.loads(DOCKERFILE.rpartition("\nCMD ")[2]), IMAGE_VARIABLES).host == "0.0.0.0"
    users = {str(spec["securityContext"]["runAsUser"]) for spec in pod_specs().values()}
    assert users == set(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)) != {"0"}
    images = {services["api"]["image"], *(phaseline_container(name)["image"] for name in pod_specs())}
    assert images == {f"phaseline:{PROJECT['project']['version']}"}


def test_the_build_context_has_every_package():
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert allowed == {*packages, PROJECT["project"]["readme"], "LICENSE", "constraints.txt", "pyproject.toml"}


def test_the_systemd_unit(tmp_path):
    unit = UNIT.read_text()
    installed, *arguments = shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1])
    assert settings_for(arguments, dict(re.findall(r"(PHASELINE_\w+)=(\S+)", unit))).data_dir.name == "phaseline"
    # It checks that the program exists. A misspelt key is only a warning, which `run` also refuses.
    (tmp_path / UNIT.name).write_text(unit.replace(installed, str(Path(sys.executable).with_name("phaseline"))))
    run("systemd-analyze", "verify", tmp_path / UNIT.name)
