"""PotholeGuard on the stereo frames of Fan et al. (2019). The split, by folder, is ours.

`potholes.py:with_s3dis` is the PotholeGuard paper's mix: S3DIS too, with the road as its floor and potholes
as a 14th class. It looks for S3DIS inside --data, and in a folder `s3dis` beside it.
"""

from dataclasses import replace
from typing import Literal

from jaxpc.configs import s3dis

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass
from jaxpc.io.scenes import POTHOLE, ROAD

LEFT_OUT = (6, 7, 8, 13, 14, 15, 21, 22, 23, 37, 38, 39)  # of the second folder, as its authors do
FEATURES = ("red", "green", "blue")


def frames(folder: int, count: int, left_out: tuple[int, ...] = ()) -> tuple[str, ...]:
    numbers = (number for number in range(1, count + 1) if number not in left_out)
    return tuple(f"dataset{folder}/ptcloud/{number:02}.mat" for number in numbers)


def get_config(variant: Literal["", "with_s3dis"] = "") -> Config:
    benchmark = Benchmark(
        name="potholes",
        variant=variant,
        classes=(PointClass("road", ROAD), PointClass("pothole", POTHOLE)),
        train=frames(1, 22) + frames(2, 40, LEFT_OUT),
        test=frames(3, 5),
        folders=("stereo_pothole_datasets*",),
        label_field="label",
        how_to_get="Clone github.com/ruirangerfan/stereo_pothole_datasets there. "
        "For simulated frames, run: jaxpc simulate potholes data/potholes --layout potholes",
    )
    if variant:
        return with_s3dis(benchmark, s3dis.get_config())
    # The frames are few and small, so an epoch is one pass over them.
    recipe = replace(recipes.recipe_for("potholeguard", 0.005, FEATURES), epoch_steps=None)
    return Config(benchmark, recipe, others=(recipes.corridor_net(0.02, FEATURES),))


def with_s3dis(potholes: Benchmark, indoor: Config) -> Config:
    rooms = indoor.benchmark
    classes = (
        replace(each, sources=(each.code, ROAD)) if each.name == "floor" else each for each in rooms.classes
    )
    places = (f"{top}{inner}" for top in ("", "s3dis/", "../s3dis/") for inner in rooms.folders)
    mixed = replace(
        potholes,
        classes=(*classes, PointClass("pothole", POTHOLE)),
        train=potholes.train + rooms.train,
        test=potholes.test + rooms.test,
        folders=(*potholes.folders, *places, "s3dis", "../s3dis"),
        how_to_get=f"{potholes.how_to_get}. S3DIS goes in a folder `s3dis` beside it. {rooms.how_to_get}",
    )
    return replace(indoor, benchmark=mixed)
