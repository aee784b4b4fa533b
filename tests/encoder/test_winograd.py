from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from barlow.encoder.backbones import winograd


def assert_matches_float64(actual, maps, weight, bias=None):
    """Compares the outputs and both gradients with the direct convolution's."""
    padding = weight.shape[-1] // 2
    bias = None if bias is None else bias.double()
    expected = functional.conv2d(maps.double(), weight.double(), bias, padding=padding)
    direction = torch.randn(expected.shape, generator=torch.Generator().manual_seed(1))
    actual_values, expected_values = (
        [outputs, *torch.autograd.grad((outputs * direction).sum(), [maps, weight])]
        for outputs in (actual, expected)
    )
    for value, expected_value in zip(actual_values, expected_values, strict=True):
        assert value.shape == expected_value.shape
        assert (value - expected_value).norm() < 2e-5 * expected_value.norm()


@given(
    st.tuples(st.integers(1, 9), st.integers(3, 6), st.integers(3, 13), st.integers(3, 13)),
    st.sampled_from([torch.contiguous_format, torch.channels_last]),
    st.sampled_from([1, 16, 512]),
)
def test_convolve_winograd_equals_the_direct_convolution(shape, layout, chunk_tile_count):
    generator = torch.Generator().manual_seed(0)
    maps = torch.randn(shape, generator=generator).contiguous(memory_format=layout)
    weight = torch.randn(5, shape[1], 3, 3, generator=generator).requires_grad_()
    with mock.patch.object(winograd, "_CHUNK_TILE_COUNT", chunk_tile_count):
        outputs = winograd.convolve_winograd(maps.requires_grad_(), weight)
        assert_matches_float64(outputs, maps, weight)


@pytest.mark.parametrize(
    ("kernel_size", "size", "uses_winograd"),
    [(3, 4, True), (3, 7, True), (3, 5, False), (3, 12, False), (1, 4, False)],
)
def test_fast_conv2d_with_a_bias_equals_the_direct_convolution(kernel_size, size, uses_winograd):
    torch.manual_seed(0)
    layer = winograd.FastConv2d(64, 8, kernel_size)
    layer.bias = torch.nn.Parameter(torch.randn(8))  # as after folding a batch norm
    maps = torch.randn(128, size, size, 64).permute(0, 3, 1, 2).requires_grad_()
    with mock.patch.object(winograd, "convolve_winograd", wraps=winograd.convolve_winograd) as spy:
        outputs = layer(maps)
    assert spy.called == uses_winograd
    assert_matches_float64(outputs, maps, layer.weight, layer.bias)


def test_fast_conv2d_exports_as_the_standard_operator():
    program = torch.export.export(winograd.FastConv2d(64, 8, 3), (torch.ones(128, 64, 8, 8),))
    calls = [str(node.target) for node in program.graph.nodes if node.op == "call_function"]
    assert calls == ["aten.conv2d.default"]
