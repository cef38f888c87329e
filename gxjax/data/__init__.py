"""Matrices, their annotations and their files. Nothing here imports JAX."""
