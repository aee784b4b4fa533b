"""Takes classes and splits from folders and from tables."""
