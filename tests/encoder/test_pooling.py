import pytest
import torch

from barlow.encoder.backbones.convnet import ConvNet


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_last_activation_gets_a_gradient_in_its_own_layout(layout):
    """MPS trains channels-first."""
    backbone, gradients = ConvNet(16, 32).to(memory_format=layout), []
    for layer in backbone.stages[-1][-2:]:
        layer.register_forward_hook(
            lambda _, __, cells: cells.register_hook(gradients.append) and None
        )
    pooled = backbone.pooled(torch.rand(4, 3, 16, 16).contiguous(memory_format=layout))
    pooled.backward(torch.rand_like(pooled))
    of_activation, of_norm = gradients
    if of_activation.stride()[2:] == (0, 0):  # newer PyTorch leaves a mean's gradient broadcast
        of_activation = of_activation[:, :, :1, :1]
    assert of_activation.is_contiguous(memory_format=layout)
    assert of_norm.is_contiguous(memory_format=layout)
