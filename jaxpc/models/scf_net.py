"""Not written yet."""

import flax.linen as nn


class SCFNet(nn.Module):
    num_classes: int
