"""PotholeGuard's classifier on ScanObjectNN (Uy et al., 2019), main split.

The default is the hardest variant, PB_T50_RS. Name another as in `scanobjectnn.py:obj_bg`.
"""

from typing import Literal

from jaxpc import recipes
from jaxpc.config import Benchmark, Config, PointClass

Variant = Literal["obj_bg", "obj_only", "pb_t25", "pb_t25_r", "pb_t50_r", "pb_t50_rs"]
FILES = {
    "obj_bg": "main_split/{}_objectdataset.h5",
    "obj_only": "main_split_nobg/{}_objectdataset.h5",
    "pb_t25": "main_split/{}_objectdataset_augmented25_norot.h5",
    "pb_t25_r": "main_split/{}_objectdataset_augmented25rot.h5",
    "pb_t50_r": "main_split/{}_objectdataset_augmentedrot.h5",
    "pb_t50_rs": "main_split/{}_objectdataset_augmentedrot_scale75.h5",
}
CLASSES = "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet"


def get_config(variant: Variant = "pb_t50_rs") -> Config:
    benchmark = Benchmark(
        name="scanobjectnn",
        variant=variant,
        classes=tuple(PointClass(name, code) for code, name in enumerate(CLASSES.split())),
        train=(FILES[variant].format("training"),),
        test=(FILES[variant].format("test"),),
        folders=("h5_files", "h5_files/h5_files"),
        label_field="label",
        objects=True,
        how_to_get="Unpack h5_files.zip there; github.com/hkust-vgd/scanobjectnn links to it. "
        "For simulated objects, run: jaxpc simulate objects data/scanobjectnn --layout scanobjectnn",
    )
    return Config(benchmark, recipes.object_recipe_for("potholeguard"))
