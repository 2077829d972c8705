from importlib.resources import files

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from sklearn_causal.detection import _pairwise
from sklearn_causal.detection._layers import NUMPY, dense, load_weights
from sklearn_causal.detection._multivariate import network
from sklearn_causal.detection._multivariate.network import N_COLUMN_FEATURES, N_PAIR_FEATURES
from sklearn_causal.detection.pretraining import _optimise, _train_multivariate
from sklearn_causal.detection.pretraining.__main__ import _TRAINERS, main
from sklearn_causal.detection.pretraining._examples import PRIORS, simulate_examples
from sklearn_causal.detection.pretraining._optimise import TORCH, initial_weights, optimise
from sklearn_causal.detection.pretraining._tables import simulate_tables

needs_muon = pytest.mark.skipif(
    not hasattr(torch.optim, "Muon"), reason="pretraining needs torch 2.9"
)


def window(p=6):
    rng = np.random.default_rng(0)
    features = (
        rng.normal(size=(2, p, p, N_PAIR_FEATURES)),
        rng.normal(size=(2, p, N_COLUMN_FEATURES)),
    )
    return *features, rng.integers(2, size=(2, p, 2)).astype(float)


def member(k):
    saved = load_weights("multivariate")
    return {name: saved[name][k] for name in saved if not name.endswith("_features")}


def test_numpy_runs_the_network_that_torch_trained():
    weights = member(0)
    tensors = {name: torch.tensor(value) for name, value in weights.items()}
    expected = network.forward(TORCH, tensors, *map(torch.tensor, window()))[0]
    assert_allclose(network.forward(NUMPY, weights, *window())[0], expected, atol=1e-9)


def test_the_network_itself_ignores_column_order():
    pairs, columns, timing = window()
    order, weights = [0, 3, 1, 5, 2, 4], member(1)
    moved = pairs[:, order][:, :, order], columns[:, order], timing[:, order]
    expected = network.forward(NUMPY, weights, pairs, columns, timing)[0][:, order]
    assert_allclose(network.forward(NUMPY, weights, *moved)[0], expected, atol=1e-9)


def test_the_members_are_different_networks():
    answers = [network.forward(NUMPY, member(k), *window())[0] for k in range(network.N_MEMBERS)]
    assert pdist(np.reshape(answers, (len(answers), -1))).min() > 1


def test_the_weights_are_small():
    folder = files("sklearn_causal.detection") / "weights"
    assert sum(len(file.read_bytes()) for file in folder.iterdir()) < 5e6


@pytest.mark.parametrize("prior", PRIORS)
def test_the_truth_of_a_prior_is_a_graph_that_runs_forward_in_time(prior):
    for example in simulate_examples(prior, np.random.default_rng(0), 8):
        ancestor, parent = example.relations.transpose(2, 0, 1)
        assert not (ancestor & ancestor.T).any()
        assert not ((ancestor @ ancestor | parent) & ~ancestor).any()
        assert (example.timing[ancestor[:, 0]] == -1).all()
        assert (example.timing[ancestor[0]] == 1).all()


@pytest.mark.parametrize("prior", ["graphs", "codes"])
def test_columns_that_a_prior_leaves_unconnected_are_uncorrelated(prior):
    apart, linked = [], []
    for seed in range(10):
        study = PRIORS[prior][0](np.random.default_rng(seed), 2000, 12)
        columns, nodes = np.array(study.columns, dtype=float), np.array(study.recorded)
        study.recorded = list(range(len(study.values)))
        ancestor, parent = study.relations()
        sources = (ancestor | np.eye(len(ancestor), dtype=bool))[:, nodes[columns.std(axis=1) > 0]]
        z = abs(np.corrcoef(columns[columns.std(axis=1) > 0])) * np.sqrt(2000)
        kept = nodes[columns.std(axis=1) > 0]
        apart += z[~(sources.T @ sources)].tolist()
        linked += z[parent[np.ix_(kept, kept)]].tolist()
    assert np.median(apart) < 1
    assert np.median(linked) > 3


def test_only_the_independent_structure_gives_product_tables():
    joint, causal = simulate_tables(np.random.default_rng(0), 500)
    product = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True)
    independent = abs(joint - product).max(axis=(1, 2)) < 1e-7
    assert independent[~causal].sum() == 50
    assert independent[causal].mean() < 0.02
    assert causal.mean() == 0.4


@needs_muon
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(_optimise, "_CHECKPOINT_EVERY", 4)
    calls = []

    def run(name, stop=None):
        def loss(weights, rng):
            calls.append(name)
            if len(calls) == stop:
                raise KeyboardInterrupt
            x = torch.tensor(rng.normal(size=(16, 8)), dtype=torch.float32)
            return (dense(TORCH, weights, "only", x) - x).square().mean()

        start = initial_weights({"only": (8, 8)}, seed=0)
        return optimise(start, loss, steps=10, rate=0.5, seed=0, checkpoint=tmp_path / name)

    with pytest.raises(KeyboardInterrupt):
        run("broken", stop=7)
    resumed, whole = run("broken"), run("whole")
    assert calls.count("broken") == 7 + 6
    for name, value in whole.items():
        assert_array_equal(resumed[name], value)


def test_no_two_stages_or_scales_share_a_checkpoint(tmp_path, monkeypatch):
    paths = []
    monkeypatch.setattr(
        _train_multivariate, "optimise", lambda *_, checkpoint, **options: paths.append(checkpoint)
    )
    for scale in 0.25, 3:  # the first stage of one has as many steps as the second of the other
        _train_multivariate._fit_member({}, tmp_path, 0, scale)
    assert len(set(paths)) == 4


def test_the_command_saves_nothing_but_weights_under_numpy_2_0(tmp_path, monkeypatch):
    saved = {}
    # Before NumPy 2.2, every keyword names an array to save.
    monkeypatch.setattr(np, "savez_compressed", lambda file, **arrays: saved.update(arrays))
    monkeypatch.setitem(_TRAINERS, "pairwise", lambda *options: {"only.bias": np.ones(2)})
    main(["pairwise", str(tmp_path)])
    assert list(saved) == ["only.bias"]


@needs_muon
@pytest.mark.parametrize(("method", "module"), [("pairwise", _pairwise), ("multivariate", network)])
def test_the_command_writes_weights_like_those_that_ship(tmp_path, monkeypatch, method, module):
    monkeypatch.setattr(_train_multivariate, "_SHARD_SIZE", 3)
    monkeypatch.setattr(_train_multivariate, "_PAIRS_PER_BATCH", 100)
    main([method, str(tmp_path), "--scale", "0.0003"])
    with np.load(tmp_path / f"{method}.npz") as made:
        shapes = {name: value.shape for name, value in made.items()}
        for name in {"pair_features", "column_features"} & set(made):
            assert_array_equal(made[name], load_weights(method)[name])
    assert shapes == {name: value.shape for name, value in load_weights(method).items()}
    assert sum(not name.endswith("_features") for name in shapes) == 2 * len(module.LAYERS)
