"""That the benchmark runs and is fair. Nothing here depends on a time."""

from dataclasses import astuple

import numpy as np
import pytest
import torch
from torchvision.transforms.functional import normalize

from barlow.core.errors import BarlowError
from barlow.encoder.backbones.resnet import ResNet
from benchmarks import accuracy, ladder, peer_accuracy, peers, summary
from benchmarks.bench import Bench
from benchmarks.throughput import torchvision_resnet18
from tests.pictures import TINY, write_classes


@pytest.fixture
def bench(tmp_path):
    return Bench(write_classes(tmp_path / "photos"), tmp_path / "work", list(TINY))


def test_the_peer_is_torchvisions_network_and_is_scored_on_its_own_features(bench):
    pixels, resnet = bench.images.train.pixels, torchvision_resnet18()
    images = normalize(
        torch.tensor(pixels).permute(0, 3, 1, 2) / 255, peers.PIXEL_MEAN, peers.PIXEL_STD
    )
    with torch.no_grad():
        resnet(images)  # moves the batch norms' statistics
        expected = resnet.eval()(images).numpy()
    (backbone := ResNet("resnet18", 64, 32)).load_state_dict(resnet.state_dict())
    readout = accuracy.POOLED.changed(precision="float32")
    encoder = peer_accuracy.as_encoder(bench, backbone, 64).with_readout(readout)
    np.testing.assert_allclose(bench.features(encoder)[0].values, expected, atol=1e-3)


@pytest.mark.parametrize(
    "peak", [peers.Setting(32, 0.24, 0.00125), peers.Setting(16, 2.5e-4, 0.02, adam=True)]
)
def test_the_peers_search_climbs_each_setting_in_both_directions(monkeypatch, peak):
    tried = []

    def trial(_, setting, __):
        tried.append(setting)
        return -np.abs(np.log(np.divide(astuple(setting)[:3], astuple(peak)[:3]))).sum()

    monkeypatch.setattr(peer_accuracy, "_trial", trial)
    assert peer_accuracy.search(None, 1) == peak
    assert len(set(tried)) == len(tried) <= 10


def test_a_rung_of_the_ladder_fills_its_budget_with_whole_epochs(bench):
    ladder.rung(bench, 1e-9)
    epoch = bench.results()[ladder.TABLE]["1e-09 PFLOP"]["PFLOP"]
    ladder.rung(bench, 3.5 * epoch)
    _, row = bench.results()[ladder.TABLE].values()
    assert (row["epochs"], row["PFLOP"]) == (3, pytest.approx(3 * epoch))
    summary.write(bench)
    assert (bench.work / "ladder.png").stat().st_size > 0


def test_our_curve_is_written_once_and_its_folder_refuses_other_settings(bench, monkeypatch):
    accuracy.ours(bench)
    monkeypatch.setattr(accuracy, "pretrain", None)
    accuracy.ours(bench)
    summary.write(bench)
    table = (bench.work / "results.md").read_text(encoding="utf-8")
    assert all(f"barlow, seed 0, epochs={epochs} |" in table for epochs in (1, 2, 4))
    assert (bench.work / "accuracy.png").stat().st_size > 0
    with pytest.raises(BarlowError, match="another setup"):
        Bench(bench.work.parent / "photos", bench.work, ["data.fraction=0.5"])
