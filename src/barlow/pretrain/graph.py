"""Replays a step as one CUDA graph, so that the host launches once."""

from collections.abc import Callable

import torch

_WARM_UP_CALLS = 3  # compiling and cuDNN's search cannot be captured


class Graphed[T]:
    """For a function of tensors that never move. Each call overwrites the last one's result."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self) -> T:
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            return self._warm_up()
        if self._calls == _WARM_UP_CALLS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):  # records, and runs nothing
                self._result = self._function()
        self._graph.replay()
        return self._result

    def _warm_up(self) -> T:
        """A real step, on the stream that will be captured."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
