"""Not written yet."""

import flax.linen as nn


class StratifiedTransformer(nn.Module):
    num_classes: int
