"""Small settings for the shared suite, by network name; `NAME:CASE` tries a network another way."""

TWO = {"stem_width": 4, "widths": (4, 6), "ratios": (4, 2), "neighbours": 5, "head_widths": (8,)}
ONE = TWO | {"widths": (4,), "ratios": (4,)}
GUARD = ONE | {"repeats": 1, "augmenter_width": 4, "classifier_widths": (8,)}

SMALL = {
    "randla_net": TWO,
    "randla_net_open3d": ONE,
    "randla_net_railcloud": TWO,
    "u_next": TWO | {"ratios": (4,)},
    "eyenet": ONE | {"neighbours": (5,)},
    "scf_net": ONE,
    "potholeguard": GUARD,
    "potholeguard:classify": GUARD | {"classify": True, "augmenter": False},
}
