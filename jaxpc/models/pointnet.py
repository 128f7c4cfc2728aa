"""Not written yet."""

import flax.linen as nn


class PointNet(nn.Module):
    num_classes: int
