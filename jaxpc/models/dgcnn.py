"""Not written yet."""

import flax.linen as nn


class DGCNN(nn.Module):
    num_classes: int
