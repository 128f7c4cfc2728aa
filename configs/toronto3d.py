"""GA-Attention on Toronto-3D (Tan et al., 2020): train on three tiles, and test on L002.

`toronto3d.py:no_colour` learns from position alone, which is ranked apart.
"""

from typing import Literal

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass


def get_config(variant: Literal["", "no_colour"] = "") -> Config:
    benchmark = Benchmark(
        name="toronto3d",
        variant=variant,
        classes=(
            PointClass("road", 11, (1,)),
            PointClass("road marking", 66, (2,)),
            PointClass("natural", 5, (3,)),
            PointClass("building", 6, (4,)),
            PointClass("utility line", 14, (5,)),
            PointClass("pole", 15, (6,)),
            PointClass("car", 64, (7,)),
            PointClass("fence", 67, (8,)),
        ),
        train=("L001.ply", "L003.ply", "L004.ply"),
        test=("L002.ply",),
        folders=("original_ply", "Toronto_3D", "Toronto_3D/original_ply"),
        label_field="label",
        ignore=(0,),
        how_to_get="Unpack Toronto_3D.zip there; github.com/WeikaiTan/Toronto-3D links to it. "
        "For simulated tiles, run: jaxpc simulate street data/toronto3d --layout toronto3d",
    )
    features = () if variant else ("red", "green", "blue", "intensity")
    others = (*recipes.street_baselines(features), recipes.corridor_net(0.08, features))
    return Config(benchmark, recipes.ga_attention(0.05, features), others=others)
