import shutil

import numpy as np
import pytest

from barlow.config import DataSettings
from barlow.images.survey import SizeSample, Survey, survey
from tests.images.sources import write, write_lines


@pytest.mark.parametrize("archive", [None, "gztar"])
def test_sizes_come_from_headers_whatever_the_labels(tmp_path, archive):
    folder = tmp_path / "set"
    write(folder, "a/#.jpg", "old/#.png", count=2, draw=lambda _: np.zeros((600, 900), np.uint8))
    (folder / "a/1.jpg").write_bytes((folder / "a/1.jpg").read_bytes()[:-100])
    write_lines(folder / "a/2.jpg", "not an image")
    write_lines(folder / "labels.csv", "file,x,y", "a/0.jpg,cat,dog")
    source = shutil.make_archive(str(folder), archive, folder) if archive else folder
    settings = DataSettings(source=str(source), exclude=("old",))
    assert survey(settings, tmp_path) == Survey(3, [(900, 600)] * 2)


def test_the_sample_is_spread_evenly():
    sample = SizeSample()
    for width in range(3000):
        sample.add(np.empty((1, width)))
    assert sample.survey() == Survey(3000, [(width, 1) for width in range(0, 3000, 8)])
