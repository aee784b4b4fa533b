"""A faster float32 convolution for CPUs: Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

It computes a 4×4 tile of outputs with 36 multiplications for each pair of channels, in place of
144. The results equal the direct convolution's to a relative error of about 3e-6.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_TILE_SIZE, _POINT_COUNT = 4, 6
# For the interpolation points 0, 1, -1, 2, -2 and infinity.
_INPUT_TRANSFORM = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_1D = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_OUTPUT_1D = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_KERNEL_TRANSFORM = torch.kron(_KERNEL_1D, _KERNEL_1D) / 24**2  # (36, 9)
_OUTPUT_TRANSFORM = torch.kron(_OUTPUT_1D, _OUTPUT_1D)  # (16, 36)
# Outside these limits the transforms, or the padding of partial tiles, cost more than is saved.
_MIN_CHANNELS, _MAX_SIZE, _MIN_TILE_COUNT, _MIN_TILE_USAGE = 64, 8, 128, 0.75
_CHUNK_TILE_COUNT = 512  # so that a chunk's intermediate values stay in the cache


class FastConv2d(nn.Conv2d):
    """A convolution of stride 1 that keeps the size, by the fastest method for its input."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        padding = kernel_size // 2
        super().__init__(in_channels, out_channels, kernel_size, padding=padding, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        if not _has_fast_path(maps):
            return super().forward(maps)
        if self.kernel_size == (1, 1):  # BLAS is faster than oneDNN at a plain matrix product
            rows = functional.linear(maps.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias)
            return rows.permute(0, 3, 1, 2)
        if not _is_winograd_faster(*maps.shape):
            return super().forward(maps)
        outputs = convolve_winograd(maps, self.weight)
        return outputs if self.bias is None else outputs.add_(self.bias[:, None, None])


def _has_fast_path(maps: Tensor) -> bool:
    """Compilers and exporters get the standard operator, which they optimise themselves."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined]
        and maps.is_cpu
        and maps.dtype == torch.float32
        and maps.is_contiguous(memory_format=torch.channels_last)
        and not torch.is_autocast_enabled("cpu")
    )


def _is_winograd_faster(image_count: int, channels: int, height: int, width: int) -> bool:
    tile_count = _count_tiles(height) * _count_tiles(width)
    return (
        channels >= _MIN_CHANNELS
        and max(height, width) <= _MAX_SIZE
        and image_count * tile_count >= _MIN_TILE_COUNT
        and height * width >= _MIN_TILE_USAGE * tile_count * _TILE_SIZE**2
    )


def convolve_winograd(maps: Tensor, weight: Tensor) -> Tensor:
    """(N, C, H, W) and (K, C, 3, 3) -> channels-last (N, K, H, W), with zero padding."""
    outputs: Tensor = _Convolution.apply(maps, weight)
    return outputs


class _Convolution(torch.autograd.Function):
    """The backward pass transforms the inputs again, as saving them takes 2¼ times the memory."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        kernels = _KERNEL_TRANSFORM @ weight.permute(3, 2, 0, 1).reshape(9, -1)
        kernels = kernels.view(-1, *weight.shape[:2])  # (36, K, C)
        context.save_for_backward(maps, kernels)
        outputs = _allocate_maps(maps, len(weight))
        for chunk, output in zip(_split_images(maps), _split_images(outputs), strict=True):
            _restore_outputs(torch.bmm(_transform_inputs(chunk), kernels.mT), output)
        return outputs

    @staticmethod
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor, Tensor]:
        maps, kernels = context.saved_tensors
        input_gradients = _allocate_maps(maps, maps.shape[1])
        kernel_gradients = torch.zeros_like(kernels)
        chunks = map(_split_images, (maps, output_gradients, input_gradients))
        for chunk, output_gradient, input_gradient in zip(*chunks, strict=True):
            gradient = _transform_output_gradient(output_gradient)
            kernel_gradients.baddbmm_(gradient.mT, _transform_inputs(chunk))
            _restore_input_gradient(torch.bmm(gradient, kernels), input_gradient)
        weight_gradient = _KERNEL_TRANSFORM.T @ kernel_gradients.flatten(1)
        return input_gradients, weight_gradient.view(3, 3, *kernels.shape[1:]).permute(2, 3, 1, 0)


def _count_tiles(size: int) -> int:
    return -(-size // _TILE_SIZE)


def _allocate_maps(like: Tensor, channels: int) -> Tensor:
    image_count, _, height, width = like.shape
    return torch.empty(image_count, channels, height, width, memory_format=torch.channels_last)


def _split_images(maps: Tensor) -> tuple[Tensor, ...]:
    """Into chunks of an odd size: strides that are powers of two conflict in the cache."""
    tile_count = _count_tiles(maps.shape[2]) * _count_tiles(maps.shape[3])
    return tuple(maps.split(_CHUNK_TILE_COUNT // tile_count | 1))


@cache
def _build_axis_transform(size: int) -> Tensor:
    """(6 * tiles, size): pads one axis with zeros, cuts it into tiles and transforms each."""
    tile_count = _count_tiles(size)
    padded = torch.eye(_TILE_SIZE * tile_count + 2)[:, 1 : size + 1]
    tiles = padded.unfold(0, _POINT_COUNT, _TILE_SIZE)  # (tiles, size, 6)
    return torch.einsum("pq,tsq->pts", _INPUT_TRANSFORM, tiles).reshape(-1, size)


def _multiply_batch(matrix: Tensor, batch: Tensor) -> Tensor:
    """`matrix @ batch`, without the transposed copy that `torch.matmul` would make."""
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


def _transform_inputs(maps: Tensor) -> Tensor:
    """(N, C, H, W) -> (36, tiles * N, C). The points are ordered by column, then by row."""
    _, channels, height, width = maps.shape
    rows = maps.permute(2, 3, 0, 1).reshape(height, width, -1)
    columns = _multiply_batch(_build_axis_transform(width), rows).view(height, _POINT_COUNT, -1)
    points = _multiply_batch(_build_axis_transform(height), columns.transpose(0, 1))
    return points.view(_POINT_COUNT**2, -1, channels)


def _restore_input_gradient(points: Tensor, gradient: Tensor) -> None:
    """The adjoint of `_transform_inputs`, written into `gradient` (N, C, H, W)."""
    image_count, channels, height, width = gradient.shape
    by_row, by_column = _build_axis_transform(height), _build_axis_transform(width)
    columns = _multiply_batch(by_row.T, points.view(_POINT_COUNT, len(by_row), -1))
    rows = _multiply_batch(by_column.T, columns.transpose(0, 1).reshape(height, len(by_column), -1))
    gradient.copy_(rows.view(height, width, image_count, channels).permute(2, 3, 0, 1))


def _view_as_tiles(maps: Tensor) -> Tensor:
    """(N, K, 4 * rows, 4 * columns) -> (4, 4, rows, columns, N, K), as the points are ordered."""
    tiles: Tensor = maps.unflatten(3, (-1, _TILE_SIZE)).unflatten(2, (-1, _TILE_SIZE))
    return tiles.permute(5, 3, 2, 4, 0, 1)


def _pad_to_tiles(maps: Tensor) -> Tensor:
    padding = (0, -maps.shape[3] % _TILE_SIZE, 0, -maps.shape[2] % _TILE_SIZE)
    return functional.pad(maps, padding) if any(padding) else maps


def _restore_outputs(points: Tensor, outputs: Tensor) -> None:
    """(36, tiles * N, K), written into `outputs` (N, K, H, W)."""
    tiles = _view_as_tiles(padded := _pad_to_tiles(outputs))
    tiles.copy_((_OUTPUT_TRANSFORM @ points.flatten(1)).view(tiles.shape))
    if padded is not outputs:
        outputs.copy_(padded[:, :, : outputs.shape[2], : outputs.shape[3]])


def _transform_output_gradient(gradient: Tensor) -> Tensor:
    """The adjoint of `_restore_outputs`: (N, K, H, W) -> (36, tiles * N, K)."""
    tiles = _view_as_tiles(_pad_to_tiles(gradient)).reshape(_TILE_SIZE**2, -1)
    return (_OUTPUT_TRANSFORM.T @ tiles).view(_POINT_COUNT**2, -1, gradient.shape[1])
