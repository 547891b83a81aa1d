"""The one place that lists the domains that come with Phaseline."""

from collections.abc import Sequence

from lifecycles.catalog import Catalog, Domain
from lifecycles.declared.declaration import Declaration
from lifecycles.declared.domain import declared
from lifecycles.emulator.domain import EMULATORS
from lifecycles.kubernetes.domain import kubernetes
from lifecycles.pipeline.domain import pipelines
from lifecycles.plugin.domain import PLUGINS
from lifecycles.verdicts.policy import Policy


def shipped_domains(
    policies: Sequence[Policy] = (), declarations: Sequence[Declaration] = (), removed: Sequence[Declaration] = ()
) -> list[Domain]:
    """In the order of their columns in the SQL views."""
    return [pipelines(policies), PLUGINS, kubernetes(policies), EMULATORS, declared(declarations, removed)]


SHIPPED = Catalog(shipped_domains())  # with no configured policies, and nothing declared
