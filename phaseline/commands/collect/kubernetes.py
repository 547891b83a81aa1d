"""`phaseline collect kubernetes`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from phaseline.commands.collect.running import PositionDir, ToKafka, ToUrl, collector_settings, run_collector
from phaseline.commands.shared.options import Prefix
from schemas.errors import WrongCall


def kubernetes(
    cluster: Annotated[str, typer.Option(help="Your name for the cluster.")] = "default",
    namespace: Annotated[
        list[str] | None, typer.Option("--namespace", "-n", help="Give it once for each.", show_default="all")
    ] = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Only pods and workloads with these labels.")
    ] = None,
    kubeconfig: Annotated[Path | None, typer.Option(show_default="$KUBECONFIG, in-cluster, or ~/.kube/config")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context.")] = None,
    watch_seconds: Annotated[int, typer.Option(min=1, help="About how long one watch request lasts.")] = 60,
    url: ToUrl = None,
    kafka: ToKafka = None,
    topic_prefix: Prefix = None,
    data_dir: PositionDir = None,
) -> None:
    """Follow a cluster's pods, workloads, nodes and Events."""
    from ingest.sources.kubernetes.client import Credentials
    from ingest.sources.kubernetes.collector import collect  # the client library is slow to import
    from ingest.sources.kubernetes.follower import Scope

    if not 0 < len(cluster) <= 256:
        raise WrongCall("--cluster must have 1 to 256 characters")
    settings = collector_settings(url, kafka, topic_prefix, data_dir)
    scope = Scope(cluster, sorted(set(filter(None, namespace or ()))), selector, watch_seconds)
    identity = ["kubernetes", cluster, scope.namespaces, selector]
    run_collector(settings, identity, partial(collect, scope, Credentials(kubeconfig, context)))
