"""Checks that each hypothesis with a margin has a test that can use it."""

from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.tests import TEST_RULES


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each margin that its hypothesis's test cannot use."""
    allowed = " or ".join(f'"{name}"' for name, rules in TEST_RULES.items() if rules.allows_margin)
    for name, hypothesis in protocol.hypotheses.items():
        rules = TEST_RULES[hypothesis.test]
        if hypothesis.margin is not None and not rules.allows_margin:
            yield f"hypotheses.{name}.margin: the {rules.title} test cannot use one; remove it, or test by {allowed}"
