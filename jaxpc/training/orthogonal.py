"""Even out each weight matrix's step over all its directions, as Muon does (Jordan et al., 2024)."""

from collections import defaultdict
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

NARROWEST = 16  # matrices with a shorter side, and the head, keep their step
ENTRY_SIZE = 0.25  # the root mean square of the result: about that of Adam's steps


def orthogonalise(steps: Any) -> Any:
    """For a tree of steps shaped like the parameters."""
    found, tree = jax.tree.flatten_with_path(steps)
    leaves = [leaf for _, leaf in found]
    alike = defaultdict(list)  # are padded and worked on together, which compiles far sooner
    for number, (path, leaf) in enumerate(found):
        if leaf.ndim == 2 and min(leaf.shape) >= NARROWEST and path[0].key != "head":
            alike[(min(leaf.shape) - 1).bit_length()].append(number)
    for numbers in alike.values():
        tall = [leaves[number].shape[0] > leaves[number].shape[1] for number in numbers]
        wide = [
            leaves[number].T if flip else leaves[number] for number, flip in zip(numbers, tall, strict=True)
        ]
        rows, columns = (max(each.shape[axis] for each in wide) for axis in (0, 1))
        stack = jnp.stack([jnp.pad(x, [(0, rows - x.shape[0]), (0, columns - x.shape[1])]) for x in wide])
        for number, flip, before, after in zip(numbers, tall, wide, _newton_schulz(stack), strict=True):
            after = after[: before.shape[0], : before.shape[1]] * (ENTRY_SIZE * before.shape[1] ** 0.5)
            leaves[number] = after.T if flip else after
    return jax.tree.unflatten(tree, leaves)


def _newton_schulz(matrices: Array) -> Array:
    """Bring the singular values of wide matrices near to 1, with Muon's polynomial."""

    def iterate(_: int, x: Array) -> Array:
        gram = x @ x.mT
        return 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x

    norms = jnp.sqrt(jnp.square(matrices).sum((1, 2), keepdims=True))
    return jax.lax.fori_loop(0, 5, iterate, matrices / (norms + 1e-12))
