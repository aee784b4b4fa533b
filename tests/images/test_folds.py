import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from barlow.images.folds import stratified_folds, stratified_share


@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=120), st.integers(2, 5), st.floats(0.01, 1)
)
def test_folds_and_shares_are_even_and_keep_groups_whole(groups, folds, share):
    groups = np.array(groups)
    labels = groups % 3
    fold, chosen = (
        stratified_folds(labels, groups, folds, 0),
        stratified_share(labels, groups, share, 0),
    )
    assert len(set(zip(groups, fold, chosen, strict=True))) == len(set(groups))
    for label in set(labels):
        sizes = [len(set(groups[(labels == label) & (fold == each)])) for each in range(folds)]
        assert max(sizes) - min(sizes) <= 1
        assert len(set(groups[(labels == label) & chosen])) == max(1, round(share * sum(sizes)))
