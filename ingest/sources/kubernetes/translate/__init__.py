"""Translate Kubernetes objects. Only listed fields are copied, so env, commands and annotations stay behind."""

from ingest.sources.kubernetes.translate.objects import events_of, is_kubernetes, translate
from ingest.sources.kubernetes.translate.pods import mirror_uid

__all__ = ["events_of", "is_kubernetes", "mirror_uid", "translate"]
