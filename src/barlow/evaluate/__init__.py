"""Scores a classifier, beside the baselines that put it in proportion."""
