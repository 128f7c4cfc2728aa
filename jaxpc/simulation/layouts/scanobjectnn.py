"""ScanObjectNN's main split: six variants of the same objects, each in a training and a test file."""

from contextlib import ExitStack

from jaxpc.simulation.layouts.files import object_file, put_object
from jaxpc.simulation.layouts.layout import Job, Layout
from jaxpc.simulation.specimens import OBJECT_CLASSES, OBJECT_POINTS, Cut, specimens

VARIANTS = {
    "main_split/{}_objectdataset.h5": Cut(),
    "main_split_nobg/{}_objectdataset.h5": Cut(background=False),
    "main_split/{}_objectdataset_augmented25_norot.h5": Cut(shift=0.25),
    "main_split/{}_objectdataset_augmented25rot.h5": Cut(shift=0.25, turned=True),
    "main_split/{}_objectdataset_augmentedrot.h5": Cut(shift=0.5, turned=True),
    "main_split/{}_objectdataset_augmentedrot_scale75.h5": Cut(shift=0.5, turned=True, scale=0.25),
}
COPIES = 3  # of each object, in a perturbed variant
PROFILES = 90  # enough for a box that keeps half an object
ROUND = len(OBJECT_CLASSES) * OBJECT_POINTS  # the points of one object of each class


def write(job: Job) -> None:
    """`job.points` are those of the unperturbed variant, of which a fifth are for testing."""
    objects = job.points // OBJECT_POINTS
    tested = max(len(OBJECT_CLASSES), objects // 5)
    for split, count in zip(job.shared(["training", "test"]), (objects - tested, tested), strict=True):
        with ExitStack() as stack:
            files = []
            for name, cut in VARIANTS.items():
                path, copies = (
                    job.path / "h5_files" / name.format(split.path.name),
                    COPIES if cut.shift else 1,
                )
                files.append((stack.enter_context(object_file(path, count * copies)), cut, copies))
            for index, specimen in enumerate(specimens(count, split.seed, PROFILES)):
                for file, cut, copies in files:
                    for row in range(index * copies, (index + 1) * copies):
                        put_object(file, row, specimen.label, *specimen.cut(cut))
                job.bar.update(OBJECT_POINTS)


LAYOUT = Layout("objects", write, OBJECT_CLASSES, 4 * ROUND, 3 * ROUND)
