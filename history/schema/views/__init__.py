"""The SQL views. All are made anew after any migration. Each reads with FINAL, so its users need not."""

from importlib.resources import files
from string import Template

from lifecycles.catalog import LIFECYCLES

# The naming fields that several views have as columns.
_NAMES = {
    "engine": ("String", "Pipelines and cores: the engine"),
    "group": ("String", "Pipelines and cores: the group"),
    "pipeline": ("String", "Pipelines and cores: the pipeline"),
    "core": ("Nullable(Int32)", "Cores: the number"),
    "node": ("String", "Plugins and runs: the vsn. Pods: the Kubernetes node"),
    "goal": ("String", "Plugins and runs: the goal"),
    "plugin": ("String", "Plugins and runs: the plugin"),
    "run": ("String", "Runs: the key, or empty if no record gave one"),
    "job": ("String", "Plugins and runs: the job, where known"),
    "cluster": ("String", "Pods: the cluster"),
    "namespace": ("String", "Pods, and emulator runs and pools with their parts: the namespace"),
    "name": ("String", "The name of a pod or of a clone"),
    "uid": ("String", "Pods: the uid of the pod"),
    "workflow_id": ("String", "Emulator runs and pools, with their parts: the workflow"),
    "run_id": ("String", "Emulator runs and their parts: the run"),
}


def _value(name: str, sql_type: str) -> str:
    if sql_type == "String":
        return f"JSONExtractString(fields, '{name}')"
    return f"JSONExtract(fields, '{name}', '{sql_type}')"


def views_script() -> str:
    scripts = {each.name: each for each in files(__name__).iterdir() if each.name.endswith(".sql")}
    return Template("".join(scripts[name].read_text("utf-8") for name in sorted(scripts))).substitute(
        # Told by the key, since FINAL reads nearly all the granules that a skip index leaves out.
        in_hindsight=" OR ".join(
            f"startsWith(stream, '{name}.')" for name, lifecycle in LIFECYCLES.items() if lifecycle.in_hindsight
        ),
        name_columns=", ".join(f"`{name}` {sql_type} COMMENT '{text}'" for name, (sql_type, text) in _NAMES.items()),
        name_values=", ".join(f"{_value(name, sql_type)} AS `{name}`" for name, (sql_type, _) in _NAMES.items()),
    )
