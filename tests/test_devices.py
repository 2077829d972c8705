"""Training on another device, with a simulated one that has the limits of Apple's GPUs.

Its tensors say that they are on "meta", the one other device that every build of torch has, and
keep their values on the CPU. This tests where tensors are put, and not any GPU's arithmetic.
"""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sklearn_causal import (
    CausalHypothesisNet,
    CFODERegressor,
    NonlinearCausalNet,
    ScheduleRegressor,
)
from sklearn_causal.datasets import make_arthritis, make_oscillator

GPU = torch.device("meta")


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError("The GPU has no float64.")
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=GPU, **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *call, **options):
        raise RuntimeError("A tensor was left on the GPU.")


class Kernels(TorchDispatchMode):
    """Runs each operation on the values, unless the GPU would refuse it."""

    products = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        on_gpu = any(isinstance(tensor, GpuTensor) for tensor in tensors)
        if on_gpu:
            self.products += name == "baddbmm"
            if "linalg_eig" in name:
                raise NotImplementedError("The GPU has no eigendecomposition.")
            # Scalars, copies and indices may come from the CPU.
            checked = tensors[:1] if name == "index" else [] if name == "copy_" else tensors
            if any(tensor.ndim and not isinstance(tensor, GpuTensor) for tensor in checked):
                raise RuntimeError(f"{name} got tensors on two devices.")
        inputs, options = tree_map_only(GpuTensor, lambda t: t.host, (args, kwargs or {}))
        if options.get("device"):
            on_gpu, options["device"] = options["device"] == GPU, torch.device("cpu")
        output = operation(*inputs, **options)
        if name.endswith("_") and output is not None:
            return args[0]
        return tree_map_only(torch.Tensor, GpuTensor, output) if on_gpu else output


class Uploads(TorchFunctionMode):
    """Sends Python's and NumPy's values by way of the CPU, since torch discards them for "meta"."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and str(kwargs.get("device")) == "meta":
            return torch.tensor(*args, dtype=kwargs.get("dtype")).to(GPU)
        if args and isinstance(tensor := args[0], GpuTensor):
            if function is torch.Tensor.new_tensor:
                return torch.tensor(args[1]).to(tensor)
            if function is torch.Tensor.__getitem__:
                return tensor[tree_map_only(np.ndarray, torch.from_numpy, args[1])]
            if function is torch.Tensor.__deepcopy__:
                twin = tensor.detach().clone()
                return torch.nn.Parameter(twin) if tensor.requires_grad else twin
        return function(*args, **kwargs)


def gappy_trial():
    data = make_oscillator(40, missing=0.3, random_state=0)
    return data.X, data.y


def clinic():
    data = make_arthritis(30, n_visits=2, random_state=0)
    return data.X, data.y


def interaction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    return X, 6 * (X > 0).all(axis=1) + rng.logistic(size=600) > 2


NET = {"penalty_weights": [1, 1], "max_updates": 20, "random_state": 0}
CASES = [
    (CFODERegressor(max_iter=5, latent_size=4, hidden_size=8, random_state=0), gappy_trial),
    (NonlinearCausalNet(**NET), interaction),
    (CausalHypothesisNet(**NET), interaction),
    (ScheduleRegressor(n_estimators=2, max_iter=3, random_state=0), clinic),
]
each_model = pytest.mark.parametrize(
    ("model", "data"), CASES, ids=["sde", "gate", "hypotheses", "filter"]
)


@each_model
def test_a_gpu_without_float64_or_eigh_trains_the_model_that_the_cpu_does(model, data, monkeypatch):
    # Histories are otherwise reconstructed only after a hundred updates.
    monkeypatch.setattr("sklearn_causal.trajectories._training._FIRST_RESAMPLED_ROUND", 0)
    X, y = data()
    with Uploads(), Kernels() as gpu:
        trained = clone(model).set_params(device="meta").fit(X, y)
    assert gpu.products
    found = pickle.loads(pickle.dumps(trained)).predict_uncertainty(X)
    assert_allclose(found, clone(model).fit(X, y).predict_uncertainty(X), rtol=1e-3)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [(torch.Tensor.double, "float64"), (torch.linalg.eigh, "eigen"), (torch.eye(2).add, "two")],
)
def test_the_simulated_gpu_has_its_limits(misuse, message):
    with Uploads(), Kernels(), pytest.raises((TypeError, RuntimeError), match=message):
        misuse(torch.eye(2).to(GPU))


@each_model
@pytest.mark.parametrize("device", ["meta", "mps", "cuda:99", "hpu", "gpu", None])
def test_a_device_that_cannot_train_is_refused_before_the_data_are_read(model, data, device):
    if device == "mps" and torch.backends.mps.is_available():
        pytest.skip("this machine has such a device")
    with pytest.raises(ValueError, match="cannot be used on this machine"):
        clone(model).set_params(device=device).fit("no table", [])
