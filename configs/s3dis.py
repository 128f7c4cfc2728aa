"""PotholeGuard on S3DIS (Armeni et al., 2016): test on Area 5, and train on the others.

`s3dis.py:area_1` to `s3dis.py:area_6` are the six folds.
"""

from dataclasses import replace
from typing import Literal

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass, Recipe
from jaxpc.io.scenes import ROOM_CODES
from jaxpc.recipes import indoor

Fold = Literal["area_1", "area_2", "area_3", "area_4", "area_5", "area_6"]
FEATURES = ("red", "green", "blue")


def get_config(fold: Fold = "area_5") -> Config:
    held = fold.capitalize()
    benchmark = Benchmark(
        name="s3dis",
        variant=fold,
        classes=tuple(PointClass(name, code) for name, code in ROOM_CODES.items()),
        train=tuple(area for number in range(1, 7) if (area := f"Area_{number}") != held),
        test=(held,),
        folders=("Stanford3dDataset_v1.2*",),
        label_field="label",
        how_to_get="Unpack Stanford3dDataset_v1.2 or its aligned version there; ask Stanford for it. "
        "For simulated rooms, run: jaxpc simulate rooms data/s3dis --layout s3dis",
    )

    def own(network: str, grid: float = 0.04) -> Recipe:
        return recipes.recipe_for(network, grid, FEATURES)

    others = (
        *(
            indoor.columns(each, FEATURES)
            for each in ("pointnet", "pointnet_vanilla", "pointnet2", "pointnet2_msg")
        ),
        *(
            replace(own(each), centres="each_file", passes=30)
            for each in ("point_transformer", "stratified_transformer")
        ),
        *(recipe(FEATURES) for recipe in (indoor.convpoint, indoor.u_next, indoor.randla_net_open3d)),
        own("kpconv", grid=0.03),
        own("corridor_net", grid=0.06),
    )
    return Config(benchmark, own("potholeguard"), others=others)
