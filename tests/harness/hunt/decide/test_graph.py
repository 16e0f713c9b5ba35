import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.hunt.decide.graph import CommitGraph


@st.composite
def histories(draw):
    """Any shape of merges, with parents outside the range, listed in any order."""
    parents = {}
    for number in range(draw(st.integers(1, 12))):
        earlier = st.sampled_from(["good", "outside", *parents])
        parents[f"c{number}"] = draw(st.lists(earlier, max_size=3, unique=True))
    parents["bad"] = [c for c in parents if not any(c in others for others in parents.values())]
    return dict(draw(st.permutations(list(parents.items()))))


def ancestors_by_walking(commit, parents):
    found = {"good"} | ({commit} & parents.keys())
    return found.union(*(ancestors_by_walking(p, parents) for p in parents.get(commit, ())))


@given(histories())
def test_sums_over_ancestry_match_a_plain_walk(parents):
    graph = CommitGraph("good", "bad", parents)
    is_ancestor = np.array(
        [[a in ancestors_by_walking(c, parents) for a in graph.commits] for c in graph.commits]
    )
    bits = 2 ** np.arange(len(graph.commits))

    assert graph.sum_over_ancestors(bits.astype(float)).tolist() == (is_ancestor @ bits).tolist()
    assert graph.sum_over_descendants(bits).tolist() == (bits @ is_ancestor).tolist()
    assert all((graph.ancestors(index) == row).all() for index, row in enumerate(is_ancestor))


@given(histories())
def test_the_order_of_listing_does_not_matter(parents):
    listed = CommitGraph("good", "bad", parents)
    assert listed.commits == CommitGraph("good", "bad", dict(sorted(parents.items()))).commits


def test_a_history_deeper_than_the_recursion_limit():
    commits = tuple(str(number) for number in range(5000))
    assert CommitGraph.line(commits).commits == commits


@pytest.mark.parametrize(
    ("parents", "cause"),
    [
        ({}, "must include the bad commit"),
        ({"bad": ["good"], "good": []}, "not the good one"),
        ({"bad": ["good"], "stray": ["good"]}, "an ancestor of it"),
    ],
)
def test_a_range_that_is_not_one_is_refused(parents, cause):
    with pytest.raises(ValueError, match=cause):
        CommitGraph("good", "bad", parents)
