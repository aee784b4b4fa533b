"""Finds the images in folders, archives, parquet files and CIFAR batches."""
