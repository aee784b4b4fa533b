"""Finds the images that must stay on one side of every split and fold."""

from barlow.images.groups.joining import find_groups

__all__ = ["find_groups"]
