import copy

import numpy as np
import pytest
import torch
from sklearn.exceptions import ConvergenceWarning
from support.tables import shifted_classes
from torch import nn

from lesionlab.models.base import class_weights
from lesionlab.models.nets.classifier import dense_layers, he_normal, stopping_split
from lesionlab.models.nets.cnn import CNNClassifier, ConvNet
from lesionlab.models.nets.mlp import MLPClassifier, compiled_descent
from lesionlab.models.nets.training import Schedule, batches, gradient_descent, seeded, train


class Replayed(nn.Module):
    """Dropout that throws the same dice as the compiled epoch."""

    def __init__(self, dice, rate):
        super().__init__()
        self.dice, self.rate = dice, rate

    def forward(self, values):
        throws = torch.tensor([next(self.dice) for _ in range(values.numel())]).view_as(values)
        return values * (throws >= int(self.rate * 65536)) / (1 - self.rate)


@pytest.mark.parametrize("units", [(), (16,), (12, 8, 5)])
def test_the_compiled_epoch_takes_autograds_steps(units):
    X, y = shifted_classes(100, 9, 3)
    y[:20] = 0
    weights = torch.tensor(class_weights(y, "balanced")).float()
    dice = iter(np.random.default_rng([0, 1]).bit_generator.random_raw(2000).view(np.uint16).tolist())
    with seeded(0):
        ours = he_normal(dense_layers(9, units, 0.3, 3))
    plain = nn.Sequential(
        *(Replayed(dice, 0.3) if isinstance(each, nn.Dropout) else each for each in copy.deepcopy(ours))
    )
    by_autograd = gradient_descent(
        plain,
        lambda logits, truth: (
            nn.functional.cross_entropy(logits, truth, weights, reduction="sum") / len(truth)
        ),
        lambda rows: (torch.tensor(X[rows]).float(), torch.tensor(y[rows])),
        l2=0.01,
        mixed=False,
    )
    steps = batches(np.arange(100)[::-1], 16)
    loss = compiled_descent(ours, X, y, dropout=0.3, l2=0.01, seed=0)(steps, 0.01)
    assert loss == pytest.approx(by_autograd(steps, 0.01), rel=1e-4)
    for name, tensor in plain.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(ours.state_dict()[name], tensor, atol=1e-4, rtol=0)


def ellipses(count, rows=21, columns=30):
    """Masks whose class says whether they are wide or tall. Some reach the frame."""
    random, y = np.random.default_rng(0), np.arange(count) % 2
    down, across = np.mgrid[:rows, :columns]
    centres = random.uniform(0.3, 0.7, (2, count, 1, 1)) * np.array([rows, columns])[:, None, None, None]
    height = np.where(y, 9, 4)[:, None, None]
    inside = ((down - centres[0]) / height) ** 2 + ((across - centres[1]) / (13 - height)) ** 2 < 1
    return inside[:, None] * np.uint8(255), y


@pytest.mark.parametrize(
    "pictures",
    [
        ellipses(6)[0],
        ellipses(4, 16, 16)[0],
        np.random.default_rng(0).integers(256, size=(3, 1, 210, 211), dtype=np.uint8),
    ],
    ids=["odd", "even", "more patches than the first table holds"],
)
def test_shared_patches_give_the_dense_outputs_and_gradients(pictures):
    with seeded(0):
        dense = ConvNet(pictures.shape[1:], (3, 4, 2), nn.Identity()).double()
        dense.norms[0].weight.data[0] = -1
    shared = copy.deepcopy(dense)
    shared.share_patches = True
    results = []
    for net in (dense, shared):
        outputs = net(torch.from_numpy(pictures))
        (outputs * torch.arange(outputs.numel()).sin().view_as(outputs)).sum().backward()
        results.append(
            [outputs, net.eval()(torch.from_numpy(pictures)), *(each.grad for each in net.parameters())]
        )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("masks", [True, False])
def test_the_cnn_learns_a_shape_and_repeats_itself(masks):
    X, y = ellipses(160)
    first, second = (
        CNNClassifier((8, 8), (16,), learning_rate=0.005, epochs=8, masks=masks).fit(X[:120], y[:120])
        for _ in "12"
    )
    assert first.score(X[120:], y[120:]) > 0.9
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_training_stops_on_patience_and_restores_the_best_epoch():
    module, scores = nn.Linear(1, 1, bias=False), iter([1, 3, 2, 3, 2, 9])
    nn.init.zeros_(module.weight)

    def count_epochs(*_):
        module.weight.data += 1
        return 0.5

    history = train(module, count_epochs, 10, Schedule(patience=3), lambda: next(scores))
    assert (history.scores, history.best_epoch, module.weight.item()) == ([1, 3, 2, 3, 2], 1, 2)


def test_stopping_rows_are_whole_groups_of_every_class():
    groups = np.arange(200) // 4
    learn, held_out = stopping_split(groups % 3, groups, seed=0)
    assert not set(groups[learn]) & set(groups[held_out])
    assert set(groups[held_out] % 3) == {0, 1, 2} and len(learn) + len(held_out) == 200


@pytest.mark.parametrize("rows", [2, 31, 33, 47, 48, 65])
def test_batches_hold_every_row_and_never_one_alone(rows):
    parts = batches(np.arange(rows), 32)
    assert np.concatenate(parts).tolist() == list(range(rows)) and min(map(len, parts)) > 1


def test_a_diverging_net_says_so_and_leaves_torch_as_it_was():
    X, y = shifted_classes()
    state = torch.get_rng_state()
    with pytest.warns(ConvergenceWarning):
        net = MLPClassifier(learning_rate=1e38).fit(X, y)
    assert net.diverged_ and (net.predict_proba(X) == 0.5).all()
    assert torch.equal(state, torch.get_rng_state())
