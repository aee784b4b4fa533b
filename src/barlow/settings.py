"""Kedro's project settings."""

import os

from barlow.project.config_loader import RecipeConfigLoader
from barlow.project.hooks import RecipeHooks

# Without huge pages, a CPU spends a quarter of a large batch's step on page faults. PyTorch reads
# this at its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

HOOKS = (RecipeHooks(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
CONFIG_LOADER_CLASS = RecipeConfigLoader
