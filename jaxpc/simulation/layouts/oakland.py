"""The Oakland 3-D text files: comments, then `x y z label confidence` in local coordinates."""

import numpy as np

from jaxpc.io.files import writing
from jaxpc.simulation import materials
from jaxpc.simulation.layouts.files import STATEMENT, text_rows
from jaxpc.simulation.layouts.layout import Job, Labels, Layout
from jaxpc.simulation.layouts.street_tiles import street_tile

PARTS = "2_ac 2_ad 2_ae 2_ag 2_ah 2_al 2_ao 3_aj 3_ak 3_al 3_am 3_an 3_ao 3_ap"
FILES = [f"oakland_part{part}.xyz_label_conf" for part in PARTS.split()]
LABELS = Labels(
    {
        materials.CABLE: (1102, "isolated_wire"),
        materials.POLE: (1103, "utility_pole"),
        materials.UNCLASSIFIED: (1117, "garbage"),
        materials.ROAD: (1200, "load_bearing"),
        materials.MARKING: (1203, "paved_road"),
        materials.VEGETATION: (1300, "foliage"),
        materials.BUILDING: (1400, "facade"),
        materials.FENCE: (1408, "fence"),
        materials.VEHICLE: (1501, "vehicle"),
    }
)


def write(job: Job) -> None:
    legend = "".join(f"#  {label} -- {name} \n" for label, name in LABELS.classes.items())
    header = f"#{STATEMENT} \n#File format: x y z label_id confidence \n#Ground truth labels \n{legend}"
    for index, part in enumerate(job.shared(FILES)):
        with writing(part.path) as stream:
            stream.write(header.encode())
            for chunk in street_tile(part, np.array([100.0 * (index % 4), 100.0 * (index // 4), 0])):
                columns = [chunk["x"], chunk["y"], chunk["z"], LABELS.of(chunk)]
                stream.write(text_rows("%.2f %.2f %.2f %d 2\n", columns))


LAYOUT = Layout("street", write, LABELS.classes, 15_000 * len(FILES), 100 * len(FILES))
