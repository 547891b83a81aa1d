"""Phaseline, which also writes the methods and paths of its application to routes.json."""

import json
from pathlib import Path

from fastapi.routing import iter_route_contexts

from phaseline import cli
from phaseline.runtime import server

guard = server.AccessControl


def routes_of(app, prefix=""):
    for route in iter_route_contexts(app.routes):
        if hasattr(route.original_route, "routes"):
            yield from routes_of(route.original_route, prefix + route.path)
        else:
            yield from ((method, prefix + route.path) for method in route.methods)


def listing_guard(app, settings):
    Path("routes.json").write_text(json.dumps(list(routes_of(app.present))))
    return guard(app, settings)


if __name__ == "__main__":
    server.AccessControl = listing_guard
    cli.main()
