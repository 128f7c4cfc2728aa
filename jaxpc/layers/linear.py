"""Linear layers that compute in the precision of their input."""

import flax.linen as nn
import jax
from jax import Array

from jaxpc import ops

# PyTorch's default, which the papers' networks start from.
initial_kernel = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Dense(nn.Module):
    width: int
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = initial_kernel

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = matmul(x, self.param("kernel", self.kernel_init, (x.shape[-1], self.width)))
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.width,)).astype(y.dtype)
        return y


def matmul(x: Array, kernel: Array) -> Array:
    kernel = kernel.astype(x.dtype)
    return _host_matmul(x, kernel) if ops.on_host() else x @ kernel


@jax.custom_vjp
def _host_matmul(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _backward(saved: tuple[Array, Array], d_y: Array) -> tuple[Array, Array]:
    # A CPU transposes one operand for the kernel's gradient. XLA always takes d_y; this takes the narrower.
    x, kernel = saved
    rows, d_rows = x.reshape(-1, x.shape[-1]), d_y.reshape(-1, d_y.shape[-1])
    if rows.shape[1] <= d_rows.shape[1]:
        return d_y @ kernel.T, jax.lax.optimization_barrier(rows.T) @ d_rows
    return d_y @ kernel.T, (jax.lax.optimization_barrier(d_rows.T) @ rows).T


_host_matmul.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)
