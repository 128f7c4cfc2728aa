"""Building blocks that the networks share.

Axes: B clouds, N points, K neighbours, C channels. `real` is a [B, N] mask that is False on padding.
"""
