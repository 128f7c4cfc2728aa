"""Small settings for the shared suite, by network name; `NAME:CASE` tries a network another way."""

_HIERARCHY = {"centres": (48, 12), "radius": 2.5, "width": 1 / 16}

SMALL = {
    "pointnet": {"width": 1 / 16},
    "pointnet_vanilla": {"width": 1 / 16},
    "pointnet2": _HIERARCHY,
    "pointnet2:classifier": _HIERARCHY | {"centres": (48,), "classify": True},
    "pointnet2_msg": _HIERARCHY | {"centres": (48,), "width": 1 / 4},
    "bga_pointnet2": _HIERARCHY | {"centres": (48,)},
    "convpoint": {
        "points": (144, 12),
        "encoder_widths": (4, 6, 8),
        "encoder_neighbours": (8, 8, 4),
        "decoder_widths": (4, 6),
        "decoder_neighbours": (4, 4),
    },
    "umamba": {"voxels": 5, "stem": ((24, 3),), "centres": (48,), "scales": 1, "radius": 2.5, "width": 1 / 8},
}
