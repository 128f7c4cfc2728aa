"""Which code a run is trained with."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path

import jaxpc

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "numba")


def code_versions() -> dict[str, str]:
    """jaxpc's is a hash of its source, which also tells apart the commits of one release."""
    source = hashlib.sha256()
    for path in sorted(Path(jaxpc.__file__).parent.rglob("*.py")):
        source.update(path.read_bytes())
    own = {"jaxpc": f"{jaxpc.__version__}+{source.hexdigest()[:12]}", "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in LIBRARIES}
