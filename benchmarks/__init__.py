"""Measures barlow beside its peers. See docs/benchmarks.md."""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as in `kedro run`, and for the peers too

RESNET18 = "../benchmarks/resnet18"  # a recipe that users have no need of, as seen from conf/
