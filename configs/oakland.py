"""GA-Attention on the Oakland 3-D scan (Munoz, Bagnell, Vandapel and Hebert, CVPR 2009), as published.

The split and the merging of its labels into RICO-3D's six classes are ours. The recipe was tuned
on the validation files for short budgets on a CPU.
"""

import dataclasses

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, Inputs, PointClass


def parts(names: str) -> tuple[str, ...]:
    return tuple(f"oakland_{name}.xyz_label_conf" for name in names.split())


def get_config() -> Config:
    benchmark = Benchmark(
        name="oakland",
        classes=(
            PointClass("ground", 2, (1200, 1202, 1203, 1205, 1206, 1301)),
            PointClass("vegetation", 5, (1300, 1302, 1303, 1305, 1306)),
            PointClass("building", 6, (1400, 1401, 1402, 1410, 1411, 1412)),
            PointClass("cable", 14, (1101, 1102, 1105)),
            PointClass("pole", 15, (1103, 1104, 1107, 1110, 1116)),
            PointClass("vehicle", 64, (1501,)),
        ),
        train=parts("part2_ac part2_ad part2_ae part2_ao part3_am part3_an part3_ao part3_ap"),
        val=parts("part3_aj part3_ak part3_al"),
        test=parts("part2_ag part2_ah part2_al"),
        label_field="label",
        ignore_others=True,
        columns=("x", "y", "z", "label", "confidence"),
        how_to_get="Unpack the Oakland 3-D Point Cloud Dataset (Carnegie Mellon University) there. "
        "For simulated parts, run: jaxpc simulate street data/oakland --layout oakland",
    )
    recipe = dataclasses.replace(
        recipes.corridor_net(grid=0.2, features=()),  # for its blocks, augmentation and optimiser
        network="ga_attention",
        settings={"absolute": 0.02},
        inputs=Inputs(grid=0.2, position="polar"),  # the scan has neither colour nor intensity
        batch=4,
    )
    return Config(benchmark, recipe)
