"""Pure-JAX pieces that the methods share."""
