import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from thematica.core.errors import ThematicaError
from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers.mlp import MultilayerPerceptron
from thematica.core.estimators.networks.optimizer import Optimizer
from thematica.core.kernels.dense import apply_dense_layers

from ....support.engine import make_gaussian_blobs, predict_probabilities

XOR = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], float), np.array([0, 1, 1, 0])
CLASSICAL = {"activation": "sigmoid", "loss": "squared", "optimizer": "sgd", "dropout": 0}


@pytest.mark.parametrize(
    "settings", [{}, {"hidden_layers": "4", "early_stopping": False, **CLASSICAL}], ids=str
)
def test_mlp_learns_xor(settings):
    assert np.array_equal(
        MultilayerPerceptron(**settings).fit_features(*XOR).predict_indices(XOR[0]), XOR[1]
    )


def test_mlp_without_a_hidden_layer_cannot_learn_xor():
    classifier = MultilayerPerceptron(hidden_layers="none", epoch_count=300).fit_features(*XOR)
    assert (classifier.predict_indices(XOR[0]) == XOR[1]).mean() <= 0.75


@pytest.mark.parametrize(
    ("activation", "function"),
    [("relu", lambda z: z.clip(0)), ("tanh", np.tanh), ("sigmoid", expit)],
)
def test_probabilities_follow_from_the_layers_in_numpy_and_torch(activation, function):
    X, y = make_gaussian_blobs((40,) * 5)
    classifier = MultilayerPerceptron("7,6,5", activation=activation, epoch_count=5).fit_features(
        X + 3, y
    )
    values, layers = X + 3.0, classifier.unpack_layers()
    for layer in layers:
        outputs = values @ layer[:, :-1].T + layer[:, -1]
        values = function(outputs)
    assert [len(layer) for layer in layers] == [7, 6, 5, 5]
    np.testing.assert_allclose(
        predict_probabilities(classifier, X + 3), softmax(outputs, 1), atol=1e-5
    )
    pixels = torch.tensor(np.vstack([X.T + 3, np.ones(200)]), dtype=torch.float32)
    tensors = [torch.from_numpy(layer) for layer in classifier._layers]
    np.testing.assert_allclose(
        apply_dense_layers(tensors, activation, pixels), outputs.T, atol=1e-4
    )


def test_binary_coding_has_one_output_per_bit():
    X, y = make_gaussian_blobs((40,) * 5, separation=15)
    classifier = MultilayerPerceptron(coding="binary", epoch_count=60).fit_features(X, y)
    assert (
        len(classifier.unpack_layers()[-1]) == 3
        and (classifier.predict_indices(X) == y).mean() > 0.97
    )


@pytest.mark.parametrize(("r", "neurons"), [(5, 20), (10, 10)])
def test_garsons_rule_sets_the_hidden_layer_size(r, neurons):
    classifier = MultilayerPerceptron("Garson", r, epoch_count=1).fit_features(
        *make_gaussian_blobs((200, 200, 300))
    )
    assert classifier.layer_sizes_.tolist() == [4, neurons, 3]


@pytest.mark.parametrize(
    "text", ["64,32", " 64, 32 ", "64 32", "64;32", "(64, 32)", "64-32", "64x32"]
)
def test_hidden_layers_accepts_common_separators(text):
    assert MultilayerPerceptron(text, epoch_count=1).fit_features(
        *make_gaussian_blobs()
    ).layer_sizes_.tolist() == [4, 64, 32, 3]


@pytest.mark.parametrize("text", ["64.32", "many", "64,0", "100000", "-5", ","])
def test_invalid_hidden_layers_raise_on_construction(text):
    with pytest.raises(ThematicaError, match="HIDDEN_LAYERS"):
        MultilayerPerceptron(text)


def test_early_stopping_prevents_overfitting():
    (X, y), (unseen, truth) = (
        make_gaussian_blobs((150,) * 2, 30, 1.5),
        make_gaussian_blobs((3000,) * 2, 30, 1.5, seed=1),
    )
    stopped, unstopped = (
        MultilayerPerceptron(dropout=0, epoch_count=100, early_stopping=stop).fit_features(
            X, y, FitContext(seed=1)
        )
        for stop in (True, False)
    )
    losses = [
        ((predict_probabilities(classifier, unseen)[:, 1] - truth) ** 2).mean()
        for classifier in (stopped, unstopped)
    ]
    assert stopped.epoch_count_ < 20 and losses[0] < losses[1] - 0.05
    assert stopped.get_learning_curve().shape[1] == 3 and unstopped.get_learning_curve()[-1, 1] == 0


@pytest.mark.parametrize("adam", [True, False])
def test_optimizer_matches_torch_optim_for_any_thread_count(adam):
    shard_losses = [lambda p: (p**4).sum(), lambda p: (p.sin() * torch.arange(3)).sum()]
    expected = torch.tensor([1.0, -2.0, 0.5], requires_grad=True)
    optimizer = (
        torch.optim.Adam([expected], 0.01) if adam else torch.optim.SGD([expected], 0.01, 0.9)
    )
    for _ in range(30):
        optimizer.zero_grad()
        sum(shard_loss(expected) for shard_loss in shard_losses).backward()
        optimizer.step()
    for thread_count in (1, 2):
        *_, actual = Optimizer(30, 0.01, adam).iterate_steps(
            [1.0, -2.0, 0.5], iter([shard_losses] * 30), thread_count
        )
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)


def test_divergence_raises():
    with pytest.raises(ThematicaError, match="LEARNING_RATE"):
        X, y = make_gaussian_blobs()
        MultilayerPerceptron(optimizer="sgd", learning_rate=10).fit_features(X * 1000, y)
