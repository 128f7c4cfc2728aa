"""Not written yet."""

import flax.linen as nn


class EyeNet(nn.Module):
    num_classes: int
