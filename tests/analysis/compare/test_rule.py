import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallscope.analysis.compare.folding import folder
from stallscope.analysis.compare.rule import SHARES, Ratio, worst_episode
from stallscope.common.errors import UsageError

shares = st.floats(0, 1)


@pytest.mark.parametrize(
    ("percents", "outliers"),
    [
        ([1, 1, 31], [31]),
        ([1, 1, 30, 31], [30, 31]),
        ([1, 1, 30, 31, 32], []),  # most hosts are the norm, however bad
        ([0.01, 0.01, 4], []),  # 400 times as much, and still too little to matter
        ([50, 50, 58], []),
        ([50, 50, 66], [66]),
        ([90, 90, 96], [96]),
        ([10, 20, 30, 40, 50], []),  # a fleet that varies widely has no odd host
        ([100, 100, 100], []),
    ],
)
def test_examples(percents, outliers):
    limit = SHARES.limit([percent / 100 for percent in percents])
    assert [percent for percent in percents if percent / 100 > limit] == outliers


@given(st.lists(shares, min_size=1, max_size=30))
def test_at_most_half_stand_out(values):
    limit = SHARES.limit(values)
    assert 2 * sum(value > limit for value in values) <= len(values)


@given(st.lists(st.floats(0, 0.04), min_size=2, max_size=20), st.data())
def test_bad_hosts_do_not_hide_each_other(good, data):
    bad = data.draw(st.lists(st.floats(0.3, 1), max_size=len(good)))
    assert max(good) <= SHARES.limit(good + bad) < min(bad, default=1)


@given(st.lists(st.integers(0, 8), max_size=12))
def test_the_worst_episode_is_the_best_of_all(parts):
    def excess(stretch):
        return sum(parts[index] - 4 for index in stretch)

    every = [range(a, b) for b in range(len(parts) + 1) for a in range(b + 1)]
    assert excess(worst_episode([Ratio(part, 8) for part in parts], 0.5)) == max(map(excess, every))


@given(st.lists(st.tuples(st.text("ab_/:", min_size=1), st.integers(0), st.integers(0)), min_size=1))
def test_names_that_differ_only_in_numbers_fold_alike(pieces):
    one, other = ("".join(f"{piece[0]}{piece[side]}" for piece in pieces) for side in (1, 2))
    assert folder()(one) == folder()(other) != folder()("x" + other)


def test_folding_can_be_overridden():
    assert [folder(p)("ora_lms0_prod12") for p in ("[0-9]+", "[0-9]*$", "")] == [
        "ora_lms#_prod#",
        "ora_lms0_prod#",
        "ora_lms0_prod12",
    ]
    with pytest.raises(UsageError, match="not a regular expression"):
        folder("(")
