"""The build fails if the spec and the suite drift apart."""

from collections import Counter

from fixloop_conformance.harness.citations import citations
from fixloop_conformance.harness.clauses import GROUPS, clauses


def test_every_clause_has_a_test_in_the_default_run():
    cited = {id_ for test in citations() if not test.nightly for id_ in test.clauses}
    assert [clause.id for clause in clauses() if clause.id not in cited] == []


def test_every_test_cites_a_clause():
    assert {test.name for test in citations() if not test.clauses} == set()


def test_every_cited_clause_exists():
    known = {clause.id for clause in clauses()}
    assert {(test.name, id_) for test in citations() for id_ in set(test.clauses) - known} == set()


def test_every_test_lies_in_the_group_of_its_clauses():
    for group in GROUPS:
        cited = {id_ for test in citations((group,)) for id_ in test.clauses}
        assert cited == {clause.id for clause in clauses((group,))}, group


def test_no_two_clauses_share_a_number():
    counts = Counter(clause.id for clause in clauses())
    assert [id_ for id_, times in counts.items() if times > 1] == []
