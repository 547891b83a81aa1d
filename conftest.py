import pytest

from lifecycles.engine import fold


@pytest.fixture(autouse=True, scope="session")
def rules_may_raise():
    """In production the fold turns a rule's exception into an anomaly, which no test should pass over."""
    with pytest.MonkeyPatch.context() as patch:
        guard = fold.RULE_FAULTS
        patch.setattr(fold, "RULE_FAULTS", ())
        yield guard
