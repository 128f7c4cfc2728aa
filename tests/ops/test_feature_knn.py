import numpy as np
import pytest

from jaxpc.ops.feature_knn import feature_knn
from tests.ops.brute_force import assert_same


@pytest.mark.parametrize(("size", "channels", "k"), [(2101, 2, 20), (70, 128, 20), (5, 3, 7)])
def test_equals_brute_force(size, channels, k):
    for count, spread in [(size, 32), (size, 1), (size // 2, 2), (size, 0), (1, 2), (0, 2)]:
        features = np.random.default_rng(count).integers(-spread, spread + 1, (size, channels)) / 64 + 1000
        features[count:] = np.nan
        rows, expected = np.arange(0, size, size // 50 + 1), np.full((size, k), -1)
        for row in rows[rows < count]:
            order = np.argsort(np.square(features[:count] - features[row]).sum(1), kind="stable")[:k]
            expected[row, : len(order)] = order
        found = feature_knn(features, k, count=count)
        assert_same(found._make(np.asarray(part)[rows] for part in found), expected[rows])


@pytest.mark.parametrize(("shape", "k", "message"), [((2, 9, 3), 2, "one cloud"), ((9, 3), 0, "at least 1")])
def test_refuses_bad_arguments(shape, k, message):
    with pytest.raises(ValueError, match=message):
        feature_knn(np.zeros(shape), k)
