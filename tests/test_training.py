import copy
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping, LRScheduler, ProgressBar

from sklearn_causal._training import EnsembleLinear, train
from sklearn_causal._training._soap import Soap


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1)) + 0.1 * rng.normal(size=(50, 3))  # nearly collinear
    weights = rng.normal(size=(2, 3, 2))
    x, y = (torch.tensor(part, dtype=torch.float32) for part in (x, x @ weights))
    return EnsembleLinear(2, 3, 2, rng), x, y, weights


def fit(problem, error=None, **options):
    layer, x, y, _ = problem
    loss = torch.nn.MSELoss()
    settings = {"learning_rate": 0.1, "max_updates": 1000, "epoch_size": 10, "patience": 1000}
    error = error or (lambda module: loss(module(x), y).item())
    return train(layer, loss, itertools.repeat((x, y)), error, **settings | options)


def scripted(*errors):
    errors = iter(errors)
    return lambda module: next(errors)


def test_soap_solves_each_members_ill_conditioned_problem(problem):
    history = fit(problem)
    assert history[-1]["updates"] == 1000
    assert_allclose(problem[0].parts()[0].detach(), problem[3], atol=0.02)


def test_soap_resumes_from_its_state_dict(problem):
    layer, x, y, _ = problem

    def steps(optimizer, count):
        for _ in range(count):
            optimizer.zero_grad()
            (layer(x) - y).square().mean().backward()
            optimizer.step()
        return layer.weight.detach().clone()

    first, second = Soap(layer.parameters(), lr=0.1), Soap(layer.parameters(), lr=0.5)
    halfway = steps(first, 10)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    expected = steps(first, 10)
    layer.weight.detach().copy_(halfway)
    assert torch.equal(steps(second, 10), expected)


def test_training_stops_early_and_keeps_the_best_weights(problem):
    seen, errors = [], scripted(-1, -3, -2, -2.5, -2, -9)

    def error(module):
        seen.append(module.weight.clone())
        return errors(module)

    assert fit(problem, error, patience=30)[-1]["updates"] == 50
    assert torch.equal(problem[0].weight, seen[1])


def test_a_late_improvement_earns_a_longer_wait(problem):
    assert len(fit(problem, scripted(5, 4, 3, 2, *[9] * 9), patience=20)) == 8


class Recorder(Callback):
    def on_train_begin(self, net, **kwargs):
        self.rates, self.norms = [], []

    def on_batch_begin(self, net, **kwargs):
        self.rates.append(net.optimizer_.param_groups[0]["lr"])

    def on_batch_end(self, net, **kwargs):
        self.norms.append(float(net.module_.weight.grad.norm()))

    def on_epoch_end(self, net, **kwargs):
        net.history.record("seen", np.float32(len(self.rates)))


def test_the_rate_rises_and_falls_and_the_gradient_is_clipped(problem):
    layer, x, y, weights = problem
    fit((layer, x, 100 * y, weights), callbacks=[recorder := Recorder()], max_updates=100)
    assert_allclose(np.array(recorder.rates)[[0, 19, 30, 65]], [0.005, 0.1, 0.1, 0.05])
    assert_allclose(recorder.norms, 1, rtol=1e-4)


def test_a_users_schedule_clipping_and_stopping_replace_the_built_in_ones(problem):
    layer, x, y, weights = problem
    own = [LRScheduler("StepLR", step_size=1, gamma=0.5), GradientNormClipping(5), ProgressBar()]
    own += [EarlyStopping(patience=3, load_best=True), recorder := Recorder()]
    seen = []

    def error(module):
        seen.append(module.weight.clone())
        return len(seen)

    assert len(fit((layer, x, 100 * y, weights), error, callbacks=own, patience=10)) == 4
    assert_allclose(recorder.rates, np.repeat([0.1, 0.05, 0.025, 0.0125], 10))
    assert_allclose(recorder.norms, 5, rtol=1e-4)
    assert torch.equal(layer.weight, seen[0])  # the best average, and not the raw weights


def test_the_history_is_plain_data_and_has_what_callbacks_record(problem):
    history = fit(problem, callbacks=[("mine", Recorder())], max_updates=25)
    assert json.loads(json.dumps(history)) == history
    assert [epoch["seen"] for epoch in history] == [10, 20, 25]
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_a_users_early_stopping_stops_training(problem):
    history = fit(problem, scripted(1, 2, 3, 4), callbacks=[EarlyStopping(patience=2)])
    assert len(history) == 3


def test_ctrl_c_is_not_taken_for_early_stopping(problem):
    def interrupt(module):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(problem, interrupt, callbacks=[EarlyStopping()])


def test_training_does_not_import_torchs_compiler():
    script = (
        "import sys, numpy as np, sklearn_causal\n"
        "sklearn_causal.CFODERegressor(max_iter=2).fit(np.eye(9), np.arange(9))\n"
        "assert 'torch._dynamo' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
