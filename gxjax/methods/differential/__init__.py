"""Robust differential expression (Thomas et al. 2001)."""
