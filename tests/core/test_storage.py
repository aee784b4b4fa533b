import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from barlow.core import storage
from barlow.core.errors import BarlowError


@given(
    hnp.arrays(st.sampled_from(["f4", "f8", "i8", "u1"]), hnp.array_shapes(min_dims=0, min_side=0)),
    st.text(),
)
def test_what_is_written_is_read_back(tmp_path_factory, array, text):
    path = tmp_path_factory.mktemp("stored") / "file"
    storage.write(path, "thing", {"values": array.T}, {"text": text})
    arrays, details = storage.read(path, "thing")
    np.testing.assert_array_equal(arrays["values"], array.T, strict=True)
    assert details == {"text": text}


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100] + bytes(100), lambda b: b[:-1], lambda b: b""]
)
def test_damage_is_named(tmp_path, damage):
    storage.write(path := tmp_path / "file", "thing", {"values": np.ones(50)}, {})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(storage.DamagedFileError, match=str(path)):
        storage.read(path, "thing")


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        storage.write(tmp_path / "file", "thing", {}, {})
    with pytest.raises(BarlowError, match="Upgrade"):
        storage.read(tmp_path / "file", "thing")


def test_a_file_that_windows_holds_is_kept_if_equal_and_else_named(tmp_path, monkeypatch):
    def refuse(*_):
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    storage.write(path := tmp_path / "file", "thing", {"values": np.ones(5)}, {})
    monkeypatch.setattr(type(path), "replace", refuse)
    storage.write(path, "thing", {"values": np.ones(5)}, {})
    with pytest.raises(BarlowError, match=r"file, which is in use\. Close the notebook"):
        storage.write(path, "thing", {"values": np.zeros(5)}, {})
    assert storage.read(path, "thing")[0]["values"].all()
    assert list(tmp_path.iterdir()) == [path]
