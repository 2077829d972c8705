"""The training objective: the outcomes' likelihood, the KL term, and recall of hidden history."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._encoder import Record
from ._network import Network
from ._sde import kl_divergence

_RECALL = 3.0  # the weight of recalling the history, against the outcomes


class Batch(NamedTuple):
    """Subjects for one update. Gaps hold zeros, and have zero weight."""

    record: Record
    noise: Tensor  # (steps, members, n, latent)
    code: Tensor  # (n, n_code)
    trains: Tensor  # (n, members): 0 where a member holds the subject out
    y: Tensor  # (n, outcome visits, outcomes)
    y_weight: Tensor
    y_basis: Tensor  # (n, outcome visits, knots)
    history: Tensor  # (n, visits, variables), with what the record hides
    history_weight: Tensor
    history_basis: Tensor  # (n, visits, history knots)


def at_visits(at_knots: Tensor, basis: Tensor) -> Tensor:
    """Interpolate (members, n, knots, variables) to each subject's own times."""
    return torch.einsum("nvk,mnko->mnvo", basis, at_knots)


def gaussian_loss(residual: Tensor, log_scale: Tensor) -> Tensor:
    """Return the Gaussian log loss, each term weighted by its own scale (beta-NLL).

    Unweighted, hard subjects are explained away as noise and stop being learned. The weight takes
    no gradient, so the optimum is still the conditional mean and standard deviation.
    """
    scale = log_scale.exp()
    return (log_scale + 0.5 * (residual / scale) ** 2) * scale.detach()


def batch_loss(network: Network, batch: Batch, kl_weight: float) -> Tensor:
    """Return the loss, averaged over members and subjects."""
    start, recalled = network.encode(batch.record)
    course = network(start, batch.code, batch.noise)
    residual = at_visits(course.mean, batch.y_basis) - batch.y
    log_scale = at_visits(course.scale.log(), batch.y_basis)
    loss = (gaussian_loss(residual, log_scale) * batch.y_weight).sum((2, 3))
    if (diffusion := network.sizes["diffusion"]) and kl_weight:
        loss = loss + kl_weight * kl_divergence(course.path, batch.noise, diffusion)
    if recalled:
        miss = at_visits(torch.cat(recalled).mT, batch.history_basis) - batch.history
        error = ((miss * miss + 0.0025).sqrt() * batch.history_weight).sum((2, 3))
        loss = loss + _RECALL * error.view(-1, *loss.shape).mean(0)
    return (loss * batch.trains.T).mean()
