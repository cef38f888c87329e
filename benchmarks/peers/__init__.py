"""The peers. These modules never import JAX, so worker processes start quickly."""
