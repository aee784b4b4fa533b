from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlow.config import DataSettings
from barlow.images.decoding import Decoding
from barlow.images.imageset import ImageSet
from barlow.images.source import Source
from barlow.images.splits import SplitRecord, split_source

KEYS = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 3000))


def source_of(numbers, labels=None, groups=None, declared=None):
    """Image n has the same key and hash in every source."""
    numbers = np.array(numbers)
    keys, hashes = KEYS[:, numbers]
    labels = numbers % 3 if labels is None else np.array(labels)
    groups = hashes if groups is None else np.array(groups)
    images = ImageSet(
        labels, groups, hashes, list(map(str, numbers)), list("abc"), None, Decoding(32)
    )
    return Source(images, keys, np.array(declared or ["train"] * len(numbers)), {})


def sides(source, record=None, seed=0, **settings):
    split = split_source(source, DataSettings(**settings), seed, record)
    return [
        {int(source.images.ids[row]) for row in np.flatnonzero(m)}
        for m in (split.train, split.test)
    ]


@given(st.permutations(range(60)), st.integers(0, 99))
def test_a_first_split_is_stratified_whatever_the_order(numbers, seed):
    train, test = sides(source_of(numbers), seed=seed)
    assert [train, test] == sides(source_of(range(60)), seed=seed)
    assert np.bincount([number % 3 for number in test]).tolist() == [4, 4, 4]


@given(st.lists(st.tuples(st.integers(0, 9), st.sets(st.integers(30, 99))), max_size=5))
def test_no_change_of_labels_or_images_moves_an_image_to_the_other_side(rounds):
    record = SplitRecord()
    trained, tested = sides(source_of(range(30)), record)
    for seed, added in rounds:
        numbers = np.array([*range(30), *added])
        labels = np.random.default_rng(seed).integers(-1, 3, len(numbers))
        labels[sorted(trained)[:3]] = range(3)
        train, test = sides(source_of(numbers, labels), record)
        assert trained & set(numbers) <= train
        assert not tested & train
        assert tested & set(numbers[labels >= 0]) <= test
        trained, tested = trained | train, tested | test


def test_images_added_one_at_a_time_get_their_share():
    record = SplitRecord()
    for count in range(30, 531):
        _, test = sides(source_of(range(count)), record)
    assert len(test) == pytest.approx(106, abs=25)


def test_the_record_outlasts_saving_a_new_size_edited_metadata_and_another_seed(tmp_path):
    sides(source_of(range(30)), record := SplitRecord())
    expected = sides(source := source_of(range(90)), record)
    assert expected != sides(source)
    assert sides(source, record, seed=1) != expected
    record.save(tmp_path / "split.json")
    resized = replace(source, images=replace(source.images, hashes=~source.images.hashes))
    for changed in (resized, replace(source, keys=~source.keys)):
        assert sides(changed, SplitRecord.load(tmp_path / "split.json")) == expected


def test_an_image_that_was_trained_on_stays_in_training_when_it_gets_a_label():
    sides(source_of(range(30), [-1] * 30), record := SplitRecord())
    assert sides(source_of(range(30)), record) == [set(range(30)), set()]


def test_a_new_image_follows_its_relatives():
    _, test = sides(source_of(range(30), groups=range(30)), record := SplitRecord())
    _, later = sides(source_of(range(60), groups=[*range(30)] * 2), record)
    assert later == test | {number + 30 for number in test}


@pytest.mark.parametrize("name", ["val", "test"])
def test_labels_alone_never_change_what_a_given_split_trains_on(name):
    declared, record = ["train"] * 30 + [name] * 6, SplitRecord()
    train, _ = sides(source_of(range(36), declared=declared), record)
    stripped = source_of(range(36), [0, 1, 2] * 10 + [-1] * 6, declared=declared)
    assert sides(stripped, record) == [train, set()]


def test_a_split_that_the_user_brings_later_is_kept():
    sides(source_of(range(30)), record := SplitRecord())
    given_later = source_of(range(36), declared=["train"] * 30 + ["test"] * 6)
    assert sides(given_later, record) == [set(range(30)), set(range(30, 36))]


def test_a_share_of_the_images_holds_still_when_labels_change():
    train, test = sides(source_of(range(300)), record := SplitRecord(), fraction=0.1)
    assert (len(train), len(test)) == (24, 6)
    relabelled = source_of(range(300), np.arange(300) // 2 % 3)
    assert sides(relabelled, record, fraction=0.1) == [train, test]


def test_a_class_of_two_keeps_both_for_training():
    train, _ = sides(source_of(range(22), [0] * 10 + [1] * 10 + [2] * 2))
    assert {20, 21} <= train


def test_large_groups_are_no_likelier_to_be_tested():
    groups = [*np.arange(2000) // 20, *range(100, 1100)]
    _, test = sides(source_of(range(3000), np.zeros(3000, int), groups))
    assert len(test) == pytest.approx(600, abs=200)
