"""Measures and shows a run. Nothing here changes the network."""
