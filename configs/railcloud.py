"""ConvPoint on RailCloud-HdF (Abid et al., 2024), with the paper's protocol and the official split.

`railcloud.py:no_intensity` learns from position alone.
"""

from dataclasses import replace
from typing import Literal

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass

NETWORKS = ("convpoint", "pointnet_vanilla", "pointnet", "pointnet2", "pointnet2_msg", "randla_net_railcloud")
RARE = ("catenary pole", "structure", "level crossing gate")


def get_config(variant: Literal["", "no_intensity"] = "") -> Config:
    benchmark = Benchmark(
        name="railcloud",
        variant=variant,
        classes=(  # the files' codes are not ASPRS's
            PointClass("ground", 2, (1,)),
            PointClass("vegetation", 5, (2,)),
            PointClass("building", 6, (3,)),
            PointClass("catenary pole", 15, (4,)),
            PointClass("rail", 10, (5,)),
            PointClass("structure", 66, (6,)),
            PointClass("catenary wire", 14, (7,)),
            PointClass("level crossing gate", 67, (8,)),
        ),
        index="railcloud",
        train=("train",),
        val=("valid",),
        test=("test",),
        folders=(
            "data",
            "*supporting_files",
            "RailCloud-HdF_v1.0_ACQ*",
            "data/RailCloud-HdF_v1.0_ACQ*",
            "..",
        ),
        apart=True,
        ignore=(0,),
        full_scale={"intensity": 65_535},
        how_to_get="Unpack the nine archives of doi.org/10.5281/zenodo.22115147 there. "
        "For simulated tiles, run: jaxpc simulate railway data/railcloud --layout railcloud",
    )
    features = () if variant else ("intensity",)
    own, *others = (
        replace(recipes.recipe_for(network, 0.15, features), centres="each_file", replicate=RARE)
        for network in NETWORKS
    )
    # Its usual epoch, a pass over all the points, is too long for 268 km of track.
    corridor = replace(recipes.corridor_net(0.15, features), epoch_steps=1_000)
    return Config(benchmark, own, others=(*others, corridor))
