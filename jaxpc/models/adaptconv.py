"""Not written yet."""

import flax.linen as nn


class AdaptConv(nn.Module):
    num_classes: int
