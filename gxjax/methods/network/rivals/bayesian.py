"""DDBN: a dynamic Bayesian network on three expression levels, found by hill climbing."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int32, PRNGKeyArray

from gxjax.numerics.precision import centre, matmul

LEVELS, MOST_PARENTS = 3, 3
_LLOYD_STEPS = 30
_COST_OF_PARENT = 1.0  # in the log prior, so that a parent which adds nothing is left out


@jax.jit
def discretise(rows: Float[Array, "genes n"]) -> Int32[Array, "genes n"]:
    """Each gene's k-means level, from low to high, starting from three equal ranges."""

    def one(row: Array) -> Array:
        def levels(centres: Array) -> Array:
            return (row[:, None] > (centres[1:] + centres[:-1])[None] / 2).sum(1, dtype=jnp.int32)

        def move(_: Array, centres: Array) -> Array:
            member = jax.nn.one_hot(levels(centres), LEVELS, dtype=row.dtype)
            count = member.sum(0)
            return jnp.where(count > 0, matmul(row, member) / count.clip(1), centres)

        start = row.min() + jnp.ptp(row) * (jnp.arange(LEVELS, dtype=row.dtype) + 0.5) / LEVELS
        return levels(lax.fori_loop(0, _LLOYD_STEPS, move, start))

    return jax.vmap(one)(rows)


@functools.partial(jax.jit, static_argnames="n_restarts")
def bayesian_network(
    x: Int32[Array, "Q inputs"], y: Int32[Array, "Q targets"], keys: PRNGKeyArray, n_restarts: int
) -> Float[Array, "targets inputs"]:
    """Up to three parents for each target, by Cooper and Herskovits's score. Each has its key.

    A parent's value is the score lost without it, per transition, with the sign of its covariance.
    """
    parents = jnp.pad(x.T, ((1, 0), (0, 0)))  # row 0 is constant, and stands for no parent

    def fit(target: tuple[Array, Array]) -> Array:
        child, key = target
        scores = functools.partial(_scores, parents, child)
        starts = jax.random.randint(key, (n_restarts, MOST_PARENTS), 0, len(parents), jnp.int32)
        families, score = jax.vmap(functools.partial(_climb, scores))(starts)
        family = families[score.argmax()]
        others = jnp.stack([jnp.delete(family, slot) for slot in range(MOST_PARENTS)])
        loss = score.max() - jax.vmap(scores)(others)[:, 0]
        together = matmul(centre(parents[family].astype(loss.dtype)), child.astype(loss.dtype))
        value = jnp.where(together < 0, -loss, loss) / len(x)
        return jnp.zeros(len(parents), loss.dtype).at[family].set(value)[1:]

    return lax.map(fit, (y.T, keys))


def _scores(
    parents: Int32[Array, "inputs Q"], child: Int32[Array, " Q"], others: Int32[Array, " slots"]
) -> Float[Array, " inputs"]:
    """The log posterior of the family of `others` and each input in turn."""
    state = functools.reduce(lambda code, row: LEVELS * code + row, [*parents[others], child])
    states = jax.nn.one_hot(state, LEVELS**MOST_PARENTS, dtype=jnp.float32, axis=0)
    candidates = jax.nn.one_hot(parents.T, LEVELS, dtype=jnp.float32, axis=1)
    counts = matmul(states, candidates.reshape(len(child), -1)).astype(jnp.int32)
    counts = counts.reshape(-1, LEVELS, LEVELS, len(parents))  # others, child, candidate, inputs

    table = gammaln(jnp.arange(1, len(child) + LEVELS + 1, dtype=jnp.float32))

    def log_factorial(n: Array | int) -> Array:
        return table.at[n].get(mode="promise_in_bounds", wrap_negative_indices=False)

    cells = [counts[:, level] for level in range(LEVELS)]
    seen = log_factorial(LEVELS - 1) - log_factorial(sum(cells) + LEVELS - 1)
    fit = sum(map(log_factorial, cells), seen).sum((0, 1))
    index = jnp.arange(len(parents))
    cost = _COST_OF_PARENT * ((index > 0) + (others > 0).sum()).astype(fit.dtype)
    return jnp.where((index > 0) & (index[:, None] == others[None]).any(1), -jnp.inf, fit - cost)


def _climb(scores: functools.partial[Array], start: Int32[Array, " slots"]) -> tuple[Array, Array]:
    """Give each slot in turn its best parent, or none, until no slot improves."""

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        family, score, idle = state
        offered = scores(family[1:])
        family = jnp.append(family[1:], offered.argmax().astype(jnp.int32))
        return family, offered.max(), jnp.where(offered.max() > score + 1e-3, 1, idle + 1)

    first = (start, jnp.float32(-jnp.inf), jnp.int32(0))
    return lax.while_loop(lambda state: state[2] < MOST_PARENTS, improve, first)[:2]
