"""Small settings for the shared suite, by network name; `NAME:CASE` tries a network another way."""

CLASSIFIER = {"embedding_width": 16, "head_widths": (8,), "neighbours": 4}
KPCONV = {"widths": (12, 16), "blocks": 1, "cell": 0.11, "neighbours": (6, 6), "spare": (8,)}

SMALL = {
    "dgcnn": CLASSIFIER | {"widths": (8, 12)},
    "adaptconv": CLASSIFIER | {"widths": (8, 12), "adaptive_layers": 1},
    "kpconv": KPCONV,
    "kpconv:deformable": KPCONV | {"deformable": True, "deformable_neighbours": 12},
    "point_transformer": {"widths": (16, 16), "depths": (1, 2), "neighbours": (4, 4)},
    "stratified_transformer": {
        "widths": (8, 8),
        "depths": (2, 2),
        "head_width": 4,
        "cell": 0.07,
        "bins": 8,
        "stem_neighbours": 6,
        "down_neighbours": 4,
    },
}
