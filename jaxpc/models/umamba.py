"""Not written yet."""

import flax.linen as nn


class UMamba(nn.Module):
    num_classes: int
