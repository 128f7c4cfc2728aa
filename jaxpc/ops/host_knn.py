"""kNN on a CPU: packets of eight nearby queries walk a k-d tree together, one in each SIMD lane."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from jaxpc.ops.host_lanes import WIDTH, any_below, least_below, load, sort_key, store
from jaxpc.ops.host_tree import GONE, LEAF_SIZE, Tree, build

MAX_DEPTH = 32
_QUERIES_PER_TASK = 32_768  # a network's blocks are smaller, and already have a core each


def nearest(
    out: np.ndarray,
    points: np.ndarray,
    count: np.ndarray,
    queries: np.ndarray | None = None,
    query_count: np.ndarray | None = None,
) -> None:
    """Fill `out` [M,k] with each query's nearest points, and with -1 where there are none."""
    out.fill(-1)
    if count == 0 or query_count == 0:
        return
    tree = build(points[:count])
    asking = tree if queries is None else build(queries[:query_count])

    def answer(start: int) -> None:
        part = slice(start, start + _QUERIES_PER_TASK)
        _answer(tree, asking.points[part], asking.index[part], out)

    if len(asking.index) <= _QUERIES_PER_TASK:
        return answer(0)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(answer, range(0, len(asking.index), _QUERIES_PER_TASK)))


@njit(cache=True, nogil=True)
def _answer(tree: Tree, queries: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    k = min(out.shape[1], len(tree.index))
    packet, best = np.empty((3, WIDTH), np.float32), np.empty((k, WIDTH))
    stack, bounds = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, WIDTH))
    found = best.view(np.int64)
    for start in range(0, len(queries), WIDTH):
        for lane in range(WIDTH):
            for axis in range(3):
                packet[axis, lane] = queries[min(start + lane, len(queries) - 1), axis]
        search(tree, packet, best, stack, bounds)
        for lane in range(min(WIDTH, len(queries) - start)):
            for rank in range(k):
                out[rows[start + lane], rank] = np.int32(found[rank, lane])


@njit(_nrt=False)  # no reference counting
def search(tree: Tree, packet: np.ndarray, best: np.ndarray, stack: np.ndarray, bounds: np.ndarray) -> None:
    """Fill `best` [k,WIDTH] with the sort keys of the nearest points to `packet` [3,WIDTH].

    `stack` [MAX_DEPTH] and `bounds` [MAX_DEPTH,WIDTH] are scratch space for the nodes still to visit.
    """
    x, y, z = load(packet, 0), load(packet, 1), load(packet, 2)
    last = len(best) - 1
    best[:] = np.inf
    worst = load(best, last)
    node, depth = 1, 0
    while True:
        start, stop = tree.span[node, 0], tree.span[node, 1]
        if stop - start > LEAF_SIZE:
            left, right = _bound(tree, 2 * node, x, y, z), _bound(tree, 2 * node + 1, x, y, z)
            to_left, to_right = least_below(left, worst), least_below(right, worst)
            if min(to_left, to_right) < np.inf:
                node = 2 * node + (to_right < to_left)
                stack[depth] = node ^ 1
                store(bounds, depth, left if to_right < to_left else right)
                depth += max(to_left, to_right) < np.inf
                continue
        else:
            for i in range(np.uint64(start), np.uint64(stop)):
                dx, dy, dz = x - tree.points[i, 0], y - tree.points[i, 1], z - tree.points[i, 2]
                key = sort_key(dx * dx + dy * dy + dz * dz, tree.index[i])
                if any_below(key, worst):
                    for rank in range(len(best)):  # insertion without branches
                        kept = load(best, rank)
                        worst, key = min(kept, key), max(key, kept)
                        store(best, rank, worst)
        while depth and not any_below(load(bounds, depth - 1), worst):
            depth -= 1
        if not depth:
            return
        depth -= 1
        node = stack[depth]


@njit(inline="always")
def _bound(tree: Tree, node: int, x, y, z):
    """A sort key that no point of the node beats. Rounding is monotonic, so this holds in float32."""
    box = tree.box
    dx = x - min(max(x, box[node, 0]), box[node, 3])
    dy = y - min(max(y, box[node, 1]), box[node, 4])
    dz = z - min(max(z, box[node, 2]), box[node, 5])
    return sort_key(dx * dx + dy * dy + dz * dz, tree.lowest[node])
