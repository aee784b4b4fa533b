"""Reading images and their labels from any supported source."""
