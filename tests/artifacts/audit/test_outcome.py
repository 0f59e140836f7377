"""How a check's sentences settle a claim."""

from itertools import chain, repeat

from prereg.artifacts.audit.outcome import Claim, Note


def test_no_number_of_notes_hides_a_fault():
    claim = Claim.from_checks("tables", "", [lambda: chain(repeat(Note("a note"), 50_000), ["a fault"])])
    assert claim.status == "failed"
    assert claim.details == ("a fault",)
