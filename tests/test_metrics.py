import numpy as np
import pytest

from jaxpc import UserError, metrics


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(-1, 3, 500), rng.integers(0, 4, 500)
    names = ["road", "pole", "cable", "only predicted", "absent"]
    result = metrics.scores(metrics.confusion_matrix(truth, predicted, 5), names)
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    iou = [np.mean((truth == predicted)[(truth == c) | (predicted == c)]) for c in range(4)]
    assert list(result["iou"].values()) == pytest.approx([*iou, None])
    assert result["miou"] == pytest.approx(np.mean(iou))
    assert result["infra_miou"] == pytest.approx(np.mean(iou[1:3]))
    assert result["oa"] == pytest.approx(np.mean(truth == predicted))
    assert result["macc"] == pytest.approx(np.mean([np.mean(predicted[truth == c] == c) for c in range(3)]))
    assert result["points"] == len(truth)
    assert "n/a" in metrics.score_table(result)


def test_a_pothole_is_no_pole():
    assert "infra_miou" not in metrics.scores(np.eye(2, dtype=int), ["pothole", "cable"])


def test_no_labels_is_an_error():
    with pytest.raises(UserError, match="nothing to score"):
        metrics.scores(np.zeros((2, 2), int), ["a", "b"])
