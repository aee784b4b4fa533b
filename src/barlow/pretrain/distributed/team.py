"""The processes that train together. A team of one communicates nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.distributed as dist
from torch import Tensor

from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware


@dataclass(frozen=True)
class Team:
    """Uses the default process group: NCCL for GPU tensors, and gloo for flags on the CPU."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone logs and writes files."""
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        if self.size > 1:
            values = values.detach() / self.size
            dist.all_reduce(values)
        return values

    def any(self, flag: bool) -> bool:
        return bool(self.mean(torch.tensor(float(flag))))

    def agree_on(self, hardware: Hardware) -> Hardware:
        """One precision for all. Whatever has bfloat16 beside a float16 GPU has float16 too."""
        on_gpu = hardware.device.type == "cuda"
        if self.any(on_gpu) and self.any(not on_gpu):
            raise BarlowError(
                "Some of the machines would train on a GPU and others on a CPU. Leave out those "
                "without a GPU, or set device to cpu on all."
            )
        dtypes = (torch.float32, torch.float16, torch.bfloat16)
        return replace(hardware, dtype=next(d for d in dtypes if self.any(hardware.dtype == d)))

    def gather(self, rows: Tensor) -> Tensor:
        """Every process's rows, (N, ...) -> (size * N, ...). Gradients reach only our own."""
        if self.size == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.size)]
        dist.all_gather(parts, rows.detach().contiguous())
        parts[self.rank] = rows
        return torch.cat(parts)

    def from_leader[T](self, fetch: Callable[[], T]) -> T:
        """What the leader's call returns, so that machines need no shared disk."""
        if self.size == 1:
            return fetch()
        box = [fetch() if self.leads else None]
        dist.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]  # type: ignore[return-value]
