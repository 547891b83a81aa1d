"""What is told of a pod template: its images, and digests by which two templates can be compared."""

from hashlib import blake2b
from typing import Any

import msgspec

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.fields import field

_CONTAINERS = ("initContainers", "containers")
# No longer than the hash of the template that Kubernetes puts in every pod's labels, so it tells no more than that.
_DIGEST_BYTES = 4


def _canonical(value: Any) -> Any:
    """The same whichever tool wrote it. Tools differ in the spelling of names and numbers, and in what is empty."""
    if isinstance(value, dict):
        members = ((name.replace("_", "").lower(), _canonical(inner)) for name, inner in value.items())
        return {name: inner for name, inner in members if inner}
    if isinstance(value, list):
        return [_canonical(inner) for inner in value]
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _digest(value: Any) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=_DIGEST_BYTES).hexdigest()


def images(template: Json | None) -> Json:
    containers = [each for name in _CONTAINERS for each in field(template, f"spec.{name}") or ()]
    return {str(each.get("name") or ""): each["image"] for each in containers if each.get("image")}


def digests(template: Json | None) -> Json:
    if not (canonical := _canonical(template)):
        return {}
    whole = _digest(canonical)
    for name in _CONTAINERS:
        for container in field(canonical, f"spec.{name.lower()}") or ():
            container.pop("image", None)
    return {"template": whole, "template_without_images": _digest(canonical)}
