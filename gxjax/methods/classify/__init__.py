"""Permutation-filtered nearest-neighbour gene classification (Theilhaber et al. 2002)."""
