"""The methods that van Someren et al. compare the lasso with."""
