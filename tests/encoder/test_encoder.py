import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional

from barlow.config import Readout
from barlow.encoder.architecture import Architecture
from barlow.encoder.backbones.resnet import ResNet
from barlow.encoder.embedding import Embedder, Embeddings
from barlow.encoder.encoder import weights_of
from barlow.encoder.network import Network, to_unit_range
from tests.pictures import settings_with
from tests.support import encoder_of, image_set, job_with, same_weights


def with_statistics(network, size=32):
    """Gives the batch norms something other than their initial values."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, -1, 1)
    network(torch.rand(4, 3, size, size))
    return network.eval()


@pytest.mark.parametrize(
    ("recipe", "backbone", "projector"),
    [("lightning", 11_168_832, 329_216), ("dlib", 23_500_352, 1_115_264)],
)
def test_the_published_parameter_counts(recipe, backbone, projector):
    settings = settings_with(recipe=recipe, tiny=False).pretrain.network
    network = Network(Architecture(image_size=32, **settings.model_dump()))
    counts = [
        sum(p.numel() for p in part.parameters()) for part in (network.backbone, network.projector)
    ]
    assert counts == [backbone, projector]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnets_compute_what_torchvisions_do(name):
    ours, theirs = with_statistics(ResNet(name, 64, 224)), torchvision.models.get_model(name).eval()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(ours.state_dict())
    images = torch.rand(2, 3, 72, 72)
    torch.testing.assert_close(ours(images)[-1].mean((2, 3)), theirs(images))


def test_only_the_first_block_of_each_dlib_stage_lacks_its_relu():
    resnet, maps, negative = ResNet("resnet50_dlib", 16, 32), torch.randn(2, 16, 16, 16), []
    for stage in (resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4):
        for block in stage:
            negative.append(bool((maps := block(maps)).min() < 0))
    assert np.flatnonzero(negative).tolist() == [0, 3, 7, 13]


@pytest.mark.parametrize("backbone", ["convnet", "residual_convnet", "resnet18", "resnet50_dlib"])
def test_folded_features_equal_the_plain_networks_alone_and_in_any_batch(backbone):
    network = with_statistics(job_with(f"pretrain.network.backbone={backbone}").untrained_network())
    encoder, pixels = (
        encoder_of(network, 0.5, (2, 0, 1), mirror=True),
        image_set(70).pixels,
    )
    before = weights_of(network)

    def plain(images):
        early, _, last = network.feature_maps(images)[-3:]
        return torch.cat(
            [functional.adaptive_avg_pool2d(early, 2).flatten(1), last.mean((2, 3))], 1
        )

    images = functional.interpolate(
        to_unit_range(torch.tensor(pixels)), 16, mode="bilinear", antialias=True
    )
    expected = ((plain(images) + plain(images.flip(3))) / 2).detach().numpy()
    embed = Embedder(encoder, "cpu")
    np.testing.assert_allclose(embed(pixels), expected, atol=1e-4)
    np.testing.assert_allclose(embed(pixels[5:6]), expected[5:6], atol=1e-4)
    assert same_weights(encoder.weights, before)


@pytest.mark.parametrize(("grid", "cells"), [(2, 2), (4, 2)])
def test_several_sizes_are_averaged_in_the_cells_that_the_smallest_has(grid, cells):
    network = with_statistics(job_with().untrained_network())
    encoder, pixels = encoder_of(network, (0.5, 0.25), (grid,), mirror=True), image_set(5).pixels

    def plain(images, side):
        images = functional.interpolate(images, side, mode="bilinear", antialias=True)
        return functional.adaptive_avg_pool2d(network.feature_maps(images)[-1], cells).flatten(1)

    images = to_unit_range(torch.tensor(pixels))
    expected = sum(plain(each, side) for each in (images, images.flip(3)) for side in (8, 16))
    expected = expected.detach().numpy() / 4
    np.testing.assert_allclose(Embedder(encoder, "cpu")(pixels), expected, atol=1e-4)


@pytest.mark.parametrize("backbone", ["convnet", "residual_convnet", "resnet18"])
@pytest.mark.parametrize("size", [32, 33, 64, 96, 224])
def test_the_stem_suits_the_size(backbone, size):
    settings = settings_with(f"pretrain.network.backbone={backbone}").pretrain.network
    maps = Network(Architecture(image_size=size, **settings.model_dump())).feature_maps(
        torch.rand(2, 3, size, size)
    )
    assert 3 <= maps[-1].shape[-1] <= 16


def test_residual_convnet_with_zero_branches_equals_convnet():
    plain, residual = (
        job_with(f"pretrain.network.backbone={name}").untrained_network().eval()
        for name in ("convnet", "residual_convnet")
    )
    missing, unexpected = residual.load_state_dict(plain.state_dict(), strict=False)
    assert (sum(name.endswith(".0.weight") for name in missing), unexpected) == (6, [])
    images = torch.rand(4, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    assert not torch.allclose(residual.pooled(images), plain.pooled(images), atol=1e-2)
    for name in missing:
        if name.endswith(".0.weight"):
            residual.get_parameter(name).data.zero_()
    torch.testing.assert_close(residual.feature_maps(images), plain.feature_maps(images))


def test_a_missing_weight_is_an_error():
    encoder = encoder_of(job_with().untrained_network())
    del encoder.weights["projector.0.weight"]
    with pytest.raises(RuntimeError, match="Missing key"):
        encoder.network()


def test_separate_passes_do_not_share_statistics():
    network, views = job_with().untrained_network(), torch.rand(8, 3, 16, 16)
    torch.testing.assert_close(network(views, 2)[1][:4], network(views[:4])[1])
    assert not torch.allclose(network(views, 1)[1][:4], network(views[:4])[1], atol=1e-3)


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize("colour", [True, False])
def test_every_readout_assembles_from_the_parts_what_it_would_compute(mirror, colour):
    encoder, images = job_with().untrained_encoder(), image_set(5)
    undecided = Readout(precision="float32")
    parts = Embeddings.extract(encoder, undecided, images.pixels_alone(), "cpu")
    chosen = encoder.with_readout(undecided.changed(mirror=mirror, colour=colour))
    computed = Embedder(chosen, "cpu")(images.pixels)
    np.testing.assert_allclose(parts.values(chosen.readout), computed, atol=1e-6)
    mirrored = Embedder(chosen, "cpu")(images.pixels[:, :, ::-1])
    assert np.allclose(mirrored, computed, atol=1e-4) == mirror


def test_only_new_images_are_embedded_again(monkeypatch):
    encoder, images, counts = job_with().untrained_encoder(), image_set(12), []
    readout, real = Readout(precision="float32"), Embedder._parts_of

    def extract(rows, earlier=None, readout=readout):
        counts.clear()
        pixels = images.take(rows).pixels_alone()
        return Embeddings.extract(encoder, readout, pixels, "cpu", earlier)

    monkeypatch.setattr(Embedder, "_parts_of", lambda e, p: counts.append(len(p)) or real(e, p))
    whole, some = extract(np.arange(12)), extract(np.array([1, 4, 5, 9]))
    topped_up = extract(np.arange(12), some)
    assert sum(counts) == 8
    for name, values in whole.parts.items():
        np.testing.assert_allclose(topped_up.parts[name], values, atol=1e-5)
    extract(np.arange(12), whole, readout.changed(scale=0.5))
    assert sum(counts) == 12
