"""Read what is in deploy/ as its own tools render it."""

import re
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.support.services.programs import needed

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
KUSTOMIZATIONS = [DEPLOY / "kubernetes", DEPLOY / "kubernetes/workload", DEPLOY / "kubernetes/notifier"]
UNIT = DEPLOY / "systemd/phaseline.service"


def run(name, *arguments, **options):
    """What the program prints. It must succeed, and with no warning."""
    done = subprocess.run([needed(name), *arguments], capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


@cache
def manifests(kind):
    return {each["metadata"]["name"]: each for each in _rendered() if each["kind"] == kind}


@cache
def _rendered():
    return [each for folder in KUSTOMIZATIONS for each in yaml.safe_load_all(run("kubectl", "kustomize", folder))]


def pod_specs():
    return {
        name: each["spec"]["template"]["spec"]
        for name, each in (manifests("Deployment") | manifests("StatefulSet")).items()
    }


def phaseline_container(workload):
    [container] = [each for each in pod_specs()[workload]["containers"] if each["image"].startswith("phaseline:")]
    return container


def variables_of(workload, secrets, **overrides):
    """The environment that a kubelet would give Phaseline in the first pod, with its secrets put in that folder."""
    container, variables = phaseline_container(workload), {}
    for source in container.get("envFrom", ()):
        variables |= manifests("ConfigMap")[source["configMapRef"]["name"]]["data"]
    for entry in container.get("env", ()):
        value = overrides.get(entry["name"], entry.get("value", f"{workload}-0"))
        variables[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], value)
    for name, value in variables.items():
        if value.startswith("/secrets/"):
            file = secrets / Path(value).name
            file.write_text(f"the-{'write-token' if file.name == 'token' else file.name}\n")
            variables[name] = str(file)
    return variables
