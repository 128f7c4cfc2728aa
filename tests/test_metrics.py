import numpy as np
import pytest
from paper_tables.figures import figures_of
from sklearn import metrics as sklearn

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


@pytest.mark.parametrize("seed", range(20))
def test_scores_summed_over_folds_agree_with_scikit_learn(seed):
    """Some classes are never true, some never predicted and some neither; -1 is ignored."""
    rng, names = np.random.default_rng(seed), list("abcdefgh")
    truth = rng.choice([-1, *rng.choice(8, 5, replace=False)], 600, p=rng.dirichlet(np.full(6, 2)))
    guesses = rng.choice(rng.choice(8, 3, replace=False), 600)
    predicted = np.where((rng.random(600) < 0.5) & (truth > 1), truth, guesses)
    weights = rng.integers(1, 50, 600)  # points in a voxel
    parts = np.split(np.arange(600), [30, 200])
    matrices = [metrics.confusion_matrix(truth[part], predicted[part], 8, weights[part]) for part in parts]
    folds = [
        {
            "scores": {"own": {"confusion": each, "seconds": 1, "files": 1}},
            "parameters": 1,
            "epoch_seconds": 1,
        }
        for each in matrices
    ]
    ours = figures_of(folds, names)

    labels, options = (truth[truth >= 0], predicted[truth >= 0]), {"sample_weight": weights[truth >= 0]}
    np.testing.assert_array_equal(
        sum(matrices), sklearn.confusion_matrix(*labels, labels=range(8), **options)
    )
    ious = dict(
        zip(np.union1d(*labels), sklearn.jaccard_score(*labels, average=None, **options), strict=True)
    )
    theirs = {
        "oa": sklearn.accuracy_score(*labels, **options),
        "macc": sklearn.recall_score(*labels, labels=np.unique(labels[0]), average="macro", **options),
        "miou": sklearn.jaccard_score(*labels, average="macro", **options),
        "pooled_iou": sklearn.jaccard_score(*labels, average="micro", **options),
    } | {f"iou {name}": ious.get(index) for index, name in enumerate(names)}
    for name, share in theirs.items():
        assert ours[name] == (None if share is None else pytest.approx(100 * share))


def test_a_pothole_is_no_pole():
    assert "infra_miou" not in metrics.scores(np.eye(2, dtype=int), ["pothole", "cable"])


def test_no_labels_is_an_error():
    with pytest.raises(UserError, match="nothing to score"):
        metrics.scores(np.zeros((2, 2), int), ["a", "b"])
