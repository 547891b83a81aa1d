"""The catalog of a server, which may have other declarations than this process's config."""

import json
from functools import lru_cache

from lifecycles.catalog import Catalog
from lifecycles.declared.reading import read_declaration
from lifecycles.shipped import shipped_domains
from phaseline.client import Client


@lru_cache(maxsize=1)
def _compiled(declarations: str) -> Catalog:
    return Catalog(shipped_domains(declarations=[read_declaration(each) for each in json.loads(declarations)]))


async def served_catalog(client: Client) -> Catalog:
    """It is the same object for as long as the declarations stay the same."""
    kinds = (await client.page("lifecycles", {}))["items"]
    return _compiled(json.dumps([each["declaration"] for each in kinds if each["declaration"]]))
