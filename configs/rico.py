"""GA-Attention on RICO-3D, with the paper's recipe and split.

The data set is not released yet, so the label field and the codes are those that
`jaxpc simulate street --layout rico` writes. Set `label_field` and `sources` to match the real files.
`rico.py:no_intensity` learns from position and colour alone.
"""

from dataclasses import replace
from typing import Literal

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass


def tracks(names: str) -> tuple[str, ...]:
    return tuple(f"{name}.ply" for name in names.split())


def get_config(variant: Literal["", "no_intensity"] = "") -> Config:
    benchmark = Benchmark(
        name="rico",
        classes=(
            PointClass("vegetation", 5),
            PointClass("road", 11),
            PointClass("pole", 15),
            PointClass("building", 6),
            PointClass("cable", 14),
            PointClass("vehicle", 64),
        ),
        train=tracks("L001 L002 L003 L004 L006 L009 L0010 L0011"),
        val=tracks("L005 L007 L0013"),
        test=tracks("L0014 L0015 L0016 L0071 L0072 L00820"),
        label_field="label",
        how_to_get="RICO-3D's authors have not released it yet. "
        "For simulated tracks, run: jaxpc simulate street data/rico --layout rico",
        variant=variant,
    )
    features = ("red", "green", "blue") if variant else ("red", "green", "blue", "intensity")
    baselines = (replace(each, epochs=750) for each in recipes.street_baselines(features))
    others = (*baselines, recipes.corridor_net(0.15, features))
    return Config(benchmark, recipes.ga_attention(0.05, features), others=others)
