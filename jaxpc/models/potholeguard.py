"""Not written yet."""

import flax.linen as nn


class PotholeGuard(nn.Module):
    num_classes: int
