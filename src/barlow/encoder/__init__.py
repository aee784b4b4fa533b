"""The networks, and a trained encoder with its preprocessing."""
