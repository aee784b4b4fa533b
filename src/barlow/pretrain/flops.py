"""What training costs, in a unit that is the same on every machine."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from barlow.core.exactness import exact_float32
from barlow.pretrain.job import Job

_VIEWS = 2  # the fewest that batch norm takes


@exact_float32()
def flops_per_step(job: Job) -> float:
    """PyTorch's count for the network, forwards and backwards, over every process's views."""
    network = job.first_network()
    side = job.view_side(network)
    # The counter does not know the CPU's fused attention.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as count:
        network(torch.zeros(_VIEWS, 3, side, side))[1].sum().backward()
    return float(count.get_total_flops()) / _VIEWS * job.settings.augment.views * job.batch
