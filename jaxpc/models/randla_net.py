"""Not written yet."""

import flax.linen as nn


class RandLANet(nn.Module):
    num_classes: int
