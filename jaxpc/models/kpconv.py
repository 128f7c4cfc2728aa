"""Not written yet."""

import flax.linen as nn


class KPConv(nn.Module):
    num_classes: int
