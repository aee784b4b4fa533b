"""Shows a run while it trains: a progress bar and TensorBoard."""

from pathlib import Path

import numpy as np

from barlow.core.progress import progress_bar


class Dashboard:
    def __init__(self, folder: Path | None, step: int, steps: int, *, progress: bool) -> None:
        """TensorBoard's events go to the folder, if there is one."""
        self.writer = None
        if folder:
            from torch.utils.tensorboard import SummaryWriter

            # The purge hides events that a killed run wrote after its last checkpoint.
            self.writer = SummaryWriter(str(folder), purge_step=step + 1, flush_secs=5)
        self.bar = progress_bar(
            "Pretraining",
            shown=progress,
            initial=step,
            total=steps,
            smoothing=0.05,
            bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} steps{postfix}, {remaining} left",
        )

    def advance(self, step: int) -> None:
        self.bar.update(step - self.bar.n)

    def show_row(self, group: str, row: dict[str, float]) -> None:
        for name, value in row.items():
            if self.writer and name != "step":
                self.writer.add_scalar(f"{group}/{name}", value, row["step"])
        if "images_per_second" in row:
            status = "loss {loss:.4g}, {images_per_second:,.0f} images/s".format(**row)
            self.bar.set_postfix_str(status, refresh=False)

    def show_picture(self, name: str, step: int, picture: np.ndarray) -> None:
        """uint8 (H, W) or (H, W, 3)."""
        if self.writer:
            self.writer.add_image(name, picture, step, dataformats="HWC"[: picture.ndim])

    def close(self) -> None:
        self.bar.close()
        if self.writer:
            self.writer.close()
