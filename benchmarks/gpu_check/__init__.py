"""Tests, times and tunes barlow on a GPU within a time limit. See docs/machines.md."""
