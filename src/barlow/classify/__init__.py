"""From features and labels to a classifier."""
