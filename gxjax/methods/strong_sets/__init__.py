"""Strong feature sets (Kim et al. 2002)."""
