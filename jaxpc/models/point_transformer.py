"""Not written yet."""

import flax.linen as nn


class PointTransformer(nn.Module):
    num_classes: int
