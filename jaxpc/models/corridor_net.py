"""CorridorNet."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxpc import ops
from jaxpc.block import Block
from jaxpc.layers.edges import pool_edges
from jaxpc.layers.level import Level, length
from jaxpc.layers.linear import Dense, initial_kernel, matmul
from jaxpc.layers.maximum import neighbour_max
from jaxpc.layers.norm import BatchNorm, DenseNorm, FoldedDenseNorm
from jaxpc.layers.padding import clear_padding, gather


def _pool(weights, gathered, edges):
    kernel, bias, second = weights
    h = nn.relu(matmul(edges, kernel) + bias)
    return matmul(h, second).max(1)


def shape_features(offset, present):
    w = present[..., None] / jnp.maximum(present.sum(-1), 1)[..., None, None]
    mean = (offset * w).sum(2)
    c = offset - mean[:, :, None]
    x, y, z = c[..., 0], c[..., 1], c[..., 2]
    xx, yy, zz, xy, xz, yz = (
        (a * b * w[..., 0]).sum(2) for a, b in [(x, x), (y, y), (z, z), (x, y), (x, z), (y, z)]
    )
    trace = xx + yy + zz + 1e-6
    xx, yy, zz, xy, xz, yz = (v / trace for v in (xx, yy, zz, xy, xz, yz))
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    det = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    root = lambda v: jnp.sqrt(jnp.maximum(v, 0) + 1e-6)
    s = jnp.sqrt(trace)
    plan = xx * yy - xy * xy
    return jnp.stack(
        [
            jnp.log(s + 0.01),
            root(zz),
            zz,
            root(minors),
            root(det / (minors + 1e-4)),
            root(plan),
            root(xz * xz + yz * yz),
            plan / (minors + 1e-4),
            mean[..., 2] / s,
            root(mean[..., 0] ** 2 + mean[..., 1] ** 2) / s,
            offset[..., 2].max(2),
            offset[..., 2].min(2),
        ],
        -1,
    )


def columns(xyz, real, side):
    G = 64
    cell = jnp.floor(xyz[:, :2] / side).astype(jnp.int32) % G
    cell = jnp.where(real, cell[:, 0] * G + cell[:, 1], G * G)
    z = xyz[:, 2]
    top = jnp.full((G * G + 1, 2), -1e9).at[cell].max(jnp.stack([z, -z], -1))[cell]
    n, s, q = jnp.zeros((G * G + 1, 3)).at[cell].add(jnp.stack([jnp.ones_like(z), z, z * z], -1))[cell].T
    mean = s / n
    return jnp.stack(
        [
            jnp.log1p(4 * (top[:, 0] - z)),
            jnp.log1p(4 * (z + top[:, 1])),
            jnp.log(n),
            jnp.arcsinh(2 * (z - mean)),
            jnp.log1p(4 * jnp.sqrt(jnp.maximum(q / n - mean**2, 0) + 1e-4)),
        ],
        -1,
    )


class CorridorNet(nn.Module):
    num_classes: int
    widths: tuple[int, ...] = (32, 64, 128, 192)
    depths: tuple[int, ...] = (1, 2, 2, 2)
    neighbours: int = 16
    head_width: int = 48
    dtype: str = "float32"
    shape: bool = True
    edge: bool = True
    rel: bool = True
    ratio: int = 2
    up: str = "sum"
    refine: bool = False
    pillars: bool = False
    zero: float = 0.0

    @nn.compact
    def __call__(self, block: Block, train: bool = False) -> Array:
        xyz, features, count = clear_padding(block)
        if self.pillars:
            real = jnp.arange(xyz.shape[1]) < count[:, None]
            features = jnp.concatenate(
                [features, *(jax.vmap(columns, (0, 0, None))(xyz, real, s) for s in (0.4, 1.1, 3.0))], -1
            )
        outs = []
        x = None
        for depth, (width, blocks) in enumerate(zip(self.widths, self.depths)):
            n = -(-xyz.shape[1] // 4**depth)
            level = Level.search(xyz[:, :n], -(-count // 4**depth), self.neighbours)
            real = level.real
            index, present = level.neighbours
            index = jnp.where(present, index, jnp.arange(n)[:, None])
            offset = gather(level.xyz, index) - level.xyz[:, :, None]
            parts = [features[:, :n]] if depth == 0 else []
            if self.edge:
                d = length(offset)
                e = jnp.concatenate([offset, d], -1)
                if self.rel:
                    e = jnp.concatenate(
                        [
                            offset / (d.max(2, keepdims=True) + 1e-3),
                            d / (d.max(2, keepdims=True) + 1e-3),
                            d,
                            offset[..., 2:],
                        ],
                        -1,
                    )
                first = FoldedDenseNorm(16)(e, present, train)
                second = self.param(f"second{depth}", initial_kernel, (16, 32))
                parts.append(pool_edges(_pool, (*first, second), (), index, e, 32))
            else:
                h = Dense(24, False)(level.xyz)
                parts.append(jnp.log1p(4 * (neighbour_max(h, index) - h)))
            if self.shape:
                parts.append(shape_features(offset, present))
            g = BatchNorm()(jnp.concatenate(parts, -1), real, train).astype(self.dtype)
            if x is not None:
                h = neighbour_max(x, last[:, :n]) - x[:, :n]
                g = jnp.concatenate([g, x[:, :n], h], -1)
            x = DenseNorm(width, False)(g, real, train)

            def mlp(x):
                h = nn.relu(Dense(self.ratio * width)(x))
                return x + DenseNorm(width, False, self.zero)(h, real, train)

            x = mlp(x)
            for b in range(blocks):
                h = Dense(width, False)(x)
                x += BatchNorm(initial_scale=self.zero)(neighbour_max(h, index) - h, real, train)
                if b % 2 == 1 or b == blocks - 1:
                    x = mlp(x)
            last = index
            outs.append((level, index, DenseNorm(self.head_width, False)(x, real, train)))
        coarse, _, y = outs[-1]
        for level, index, own in outs[-2::-1]:
            if self.up == "idw":
                y = own + level.interpolate(coarse, y)
            else:
                near = jax.vmap(lambda p, c, q, m: ops.knn(p, 1, count=c, queries=q, query_count=m))(
                    coarse.xyz, coarse.size, level.xyz, level.size
                )
                y = own + gather(y, near.index[..., 0])
            if self.refine and level is not outs[0][0]:
                h = Dense(self.head_width, False)(nn.relu(y))
                y += BatchNorm(initial_scale=0.3)(neighbour_max(h, index) - h, level.real, train)
            coarse = level
        y = nn.relu(DenseNorm(self.head_width, False)(nn.relu(y), coarse.real, train))
        return Dense(self.num_classes, name="head")(y.astype(jnp.float32))
