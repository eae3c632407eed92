import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from hf_genome.data.tasks import Task
from hf_genome.training.best_weights import BestWeights
from hf_genome.training.task_metrics import Tally, validation_score


def tallied(task, logits, labels):
    tally = Tally(task, len(labels))
    for examples in torch.randperm(len(labels)).split(70):
        tally.add(logits[examples], labels[examples], examples)
    return tally


@pytest.mark.parametrize(("kind", "classes"), [("binary", 2), ("multi-class", 4), ("per-base", 3)])
def test_classes_score_as_in_scikit_learn(kind, classes):
    torch.manual_seed(0)
    labels = torch.randint(classes, (300, 5) if kind == "per-base" else (300,))
    logits = torch.randn(*labels.shape, classes) + torch.nn.functional.one_hot(labels)
    labels[..., :1] = -100 if kind == "per-base" else 0
    found = tallied(Task(kind, list("abcd")[:classes]), logits, labels).metrics()
    truth, shares = labels[labels >= 0], logits[labels >= 0].double().softmax(1)
    expected = {
        "loss": metrics.log_loss(truth, shares),
        "mcc": metrics.matthews_corrcoef(truth, shares.argmax(1)),
        "accuracy": metrics.accuracy_score(truth, shares.argmax(1)),
        "f1": metrics.f1_score(truth, shares.argmax(1), average="binary" if classes == 2 else "macro"),
        "auc": metrics.roc_auc_score(truth, shares[:, 1] if classes == 2 else shares, multi_class="ovr"),
    }
    assert found == pytest.approx(expected, abs=3e-4)


def test_several_labels_and_targets_score_as_their_mean():
    torch.manual_seed(0)
    values = torch.randn(300, 2)
    logits, flags = values + torch.randn(300, 2), (values > 0.5).float()
    found = tallied(Task("multi-label", ["a", "b"]), logits, flags).metrics()
    mcc = np.mean([metrics.matthews_corrcoef(*pair) for pair in zip(flags.T, logits.T > 0, strict=True)])
    expected = mcc, metrics.f1_score(flags, logits > 0, average="macro"), metrics.roc_auc_score(flags, logits)
    assert (found["mcc"], found["f1"], found["auc"]) == pytest.approx(expected, abs=3e-4)
    found = tallied(Task("regression", ["a", "b"], scale=np.array([1, 5])), logits, values).metrics()
    for name, oracle in ("pearson", stats.pearsonr), ("spearman", stats.spearmanr):
        pairs = zip(values.T.numpy(), logits.T.numpy(), strict=True)
        assert found[name] == pytest.approx(np.mean([oracle(*pair)[0] for pair in pairs]), abs=1e-5)
    units = torch.tensor([1, 5])
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(values * units, logits * units))


def test_a_constant_answer_is_noticed():
    labels, task = torch.arange(6) % 2, Task("binary", ["off", "on"])
    constant = tallied(task, torch.tensor([[0.0, 1.0]] * 6), labels)
    assert "'on'" in constant.constant_answer() and constant.metrics()["mcc"] == 0
    assert tallied(task, torch.eye(2)[labels], labels).constant_answer() is None


@pytest.mark.parametrize(
    ("score", "loss", "gives_up"), [(0.77, 0.6, False), (0.6, 0.4, False), (0.6, 0.6, True)]
)
def test_only_clear_overfitting_stops_a_run(score, loss, gives_up):
    best = BestWeights(torch.nn.Linear(1, 1), 0.1, patience=3, noise=0.04)
    best.judge(1, 0.8, 0.4)
    for step in 2, 3, 4:
        assert not best.has_given_up
        best.judge(step, score, loss)
    assert (best.has_given_up, best.record["step"]) == (gives_up, 1)


def test_a_flat_regression_does_not_win_by_its_correlation():
    flat, fitted = {"pearson": 0.91, "loss": 0.79}, {"pearson": 0.89, "loss": 0.28}
    assert validation_score(flat, None) < validation_score(fitted, None)
    assert validation_score(flat, "loss") < validation_score(fitted, "loss")
    assert validation_score(flat, "pearson") > validation_score(fitted, "pearson")
