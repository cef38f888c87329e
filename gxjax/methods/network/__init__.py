"""Lasso network inference (van Someren et al. 2006)."""
