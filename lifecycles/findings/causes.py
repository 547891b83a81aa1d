"""Follow each entity's trouble back to the finding at its root."""

from collections.abc import Container, Mapping, Sequence

from lifecycles.findings.model import Cause, Key


def roots(suggested: Mapping[str, Sequence[Cause]], standing: Container[Key]) -> dict[str, Cause]:
    """By an entity's id, the last link in its chain of causes. Of those suggested for one, the first in force holds."""
    direct = {
        entity_id: cause
        for entity_id, causes in suggested.items()
        if (cause := next((each for each in causes if each.holds_back or each.key in standing), None))
    }

    def root(cause: Cause) -> Cause:
        passed = set[str]()
        while cause.entity.id in direct and cause.entity.id not in passed:
            passed.add(cause.entity.id)
            cause = direct[cause.entity.id]
        return cause

    return {entity_id: root(cause) for entity_id, cause in direct.items()}
