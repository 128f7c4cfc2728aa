"""The one road from a point file to a network's input, for training, scoring and prediction alike.

A file is summarised, thinned to one point per voxel of a grid, held as tiles of TILE x TILE voxel
columns, and cut into blocks. After thinning, lengths are in grid steps from the corner of a tile.
"""
