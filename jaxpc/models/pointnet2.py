"""Not written yet."""

import flax.linen as nn


class PointNet2(nn.Module):
    num_classes: int


class BGAPointNet2(nn.Module):
    num_classes: int
