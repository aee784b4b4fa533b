"""The Kedro and DVC project around the core."""
