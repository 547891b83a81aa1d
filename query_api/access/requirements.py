"""What each route needs. One that is not listed, such as a rebuild or an erasure, needs an operator's token."""

import re
from dataclasses import dataclass

from query_api.access.tokens import Right


@dataclass(frozen=True)
class Requirement:
    any_of: tuple[Right, ...]
    opened_by: str | None = None  # a value of `open_routes`

    def is_met_by(self, rights: Right) -> bool:
        return any(wanted in rights for wanted in self.any_of)

    def __str__(self) -> str:
        return " or ".join(" and ".join(f"`{name}`" for name in wanted.settings) for wanted in self.any_of)


PUBLIC = Requirement((Right(0),))
REGISTRY = Requirement((Right.READ, Right.WRITE))
# Masking can miss a secret in undecoded bytes, so neither a dashboard's token nor a collector's is enough.
RAW = Requirement((Right.READ | Right.WRITE,))
_UNLISTED = Requirement((Right.OPERATOR,))
_LISTED = {
    rb"(GET|HEAD) /(livez|readyz|page/.*)?": PUBLIC,
    rb"(GET|HEAD) /api/v1/(pipelines(/[^/]+){3}/)?(livez|readyz)": Requirement((Right.READ,), "probes"),
    rb"(GET|HEAD) /api/v1/events/[^/]+/declaration": Requirement((Right.READ, Right.WRITE)),  # `import` reads by it
    rb"(GET|HEAD) /metrics": Requirement((Right.READ,), "metrics"),
    rb"(GET|HEAD) /(api/v1/.*|openapi\.json)|POST /private/(verify|dead-letters/list)": Requirement((Right.READ,)),
    rb"POST /api/v1/events/[^/]+": Requirement((Right.WRITE,)),
    rb"POST /private/sql": Requirement((Right.SQL,)),
    rb"POST /private/(backup|dead-letters/show)": RAW,
    rb"[A-Z]+ /registry(/.*)?": REGISTRY,
}
_PATTERNS = [(re.compile(pattern), required) for pattern, required in _LISTED.items()]


def requirement_of(method: str, raw_path: bytes) -> Requirement:
    """By the path as it was sent: decoded, a pipeline named `p%2Freadyz` would pass for a probe."""
    request = b"%s %s" % (method.encode(), raw_path)
    return next((required for pattern, required in _PATTERNS if pattern.fullmatch(request)), _UNLISTED)
