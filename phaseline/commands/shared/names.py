"""Find what a user means by a name."""

from lifecycles.pipeline.state import NAMES as PIPELINE_NAMES
from phaseline.commands.shared.fetcher import Fetcher, Item
from schemas.errors import UserError

NAME_HELP = (
    "An id, or a pipeline (or ENGINE/GROUP/PIPELINE), plugin, pod, workload, node, workflow, run, ticket, emulator or"
    " host, or the name of something that you have declared."
)
_NAMED_BY = {
    "pipelines": ["pipeline"],
    "plugins": ["plugin"],
    "plugin-runs": ["run"],
    "pods": ["name"],
    "workloads": ["name"],
    "nodes": ["name"],
    "pools": ["workflow_id"],
    "emulator-runs": ["workflow_id", "run_id", "pipeline"],
    "emulators": ["serial", "name"],
    "leases": ["lease", "holder_workflow_id"],  # A runner's ticket queues before there is a run.
    "hosts": ["host"],
}


def no_such_name(name: str, at: str | None = None) -> UserError:
    sorts = "pipeline, plugin, pod, workload, node, workflow, run, ticket, emulator, host"
    cause = f"{name!r} is no known id, {sorts} or declared name"
    return UserError(f"{cause}, or had not begun by --at {at}" if at else cause)


async def _declared(fetcher: Fetcher, name: str) -> list[Item]:
    """Those whose last name it is, or all of whose names it joins with slashes. The first may hold slashes itself."""
    found = []
    for declaration in (await fetcher.catalog()).declarations.values():
        for kind, names in zip(declaration.kinds, (declaration.names, declaration.naming_fields), strict=False):
            found += await fetcher.items("entities", kind=kind, **{names[-1]: name})
            if 1 < len(names) == len(parts := name.rsplit("/", len(names) - 1)):
                found += await fetcher.items("entities", kind=kind, **dict(zip(names, parts, strict=True)))
    return found


async def named(fetcher: Fetcher, name: str) -> list[Item]:
    if (await fetcher.catalog()).stream_of(name) and (entity := await fetcher.entity(name)):
        return [entity]
    parts = name.split("/")
    names = dict(zip(PIPELINE_NAMES, parts, strict=False))
    if len(parts) == len(PIPELINE_NAMES) and (found := await fetcher.items("pipelines", **names)):
        return found
    if len(parts) == 2 and (found := await fetcher.items("workloads", controller=parts[0], name=parts[1])):
        return found
    return await _declared(fetcher, name) + [
        each
        for route, fields in _NAMED_BY.items()
        for field in fields
        for each in await fetcher.items(route, **{field: name})
    ]


async def id_advice(fetcher: Fetcher, text: str) -> str:
    """For a command that takes only ids, and was given something else."""
    ids = {each["id"] for each in await _declared(fetcher, text)}
    return f"did you mean {ids.pop()}?" if len(ids) == 1 else "`phaseline status` finds ids"
