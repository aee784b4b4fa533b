import pytest

from barlow.pretrain.flops import flops_per_step
from barlow.pretrain.pretrain import pretrain
from tests.support import job_with, timm_start


@pytest.mark.parametrize("views", [2, 3])
def test_a_runs_flops_are_those_worked_out_from_its_layers(views):
    job = job_with(f"pretrain.augment.views={views}", "pretrain.network.backbone=convnet")
    # Multiplications for one 16-pixel view, at width 16.
    stem, first = 15**2 * 24 * 3 * 4, 15**2 * 24 * 16 * 9
    later = 8**2 * 16 * 32 * 9 + 4**2 * 32 * 64 * 9 + 4**2 * 64 * 128 + 128 * 16 + 16 * 8
    # The stem is fixed, so neither it nor the first layer's input needs a gradient.
    view = 2 * (stem + 2 * first + 3 * later)
    assert pretrain(job, None)[1].flops == view * views * 32 * 2


def test_frozen_stages_cost_only_their_forward_pass():
    whole, last = (
        flops_per_step(
            job_with(
                f"pretrain={{start_from: timm/test_vit, train_stages: {stages}}}",
                start=timm_start("test_vit"),
            )
        )
        for stages in ("all", 1)
    )
    assert whole / 3 < last < whole / 2
