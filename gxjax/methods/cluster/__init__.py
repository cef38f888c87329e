"""Clustering by a variational Bayes mixture (Muro et al. 2003)."""
