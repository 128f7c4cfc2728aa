"""Not written yet."""

import flax.linen as nn


class UNext(nn.Module):
    num_classes: int
