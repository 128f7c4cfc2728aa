from contextlib import nullcontext

import pytest

from jaxpc import ops


@pytest.fixture(params=[nullcontext, ops.accelerator_form], ids=["native", "accelerator"])
def form(request):
    """Run the test in each form."""
    with request.param():
        yield
