"""Not written yet."""

import flax.linen as nn


class ConvPoint(nn.Module):
    num_classes: int
