"""Pretrain a detector from nothing but its prior. Run it again to resume after an interruption."""

import argparse
import logging
from pathlib import Path

import numpy as np
from joblib import parallel_config

from ._train_multivariate import train_multivariate
from ._train_pairwise import train_pairwise

_TRAINERS = {"multivariate": train_multivariate, "pairwise": train_pairwise}


def _log_progress() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")


def main(arguments: list[str] | None = None) -> None:
    """Write ``METHOD.npz`` into the given folder."""
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("method", choices=_TRAINERS)
    parser.add_argument("folder", type=Path, help="for simulated data, checkpoints and the weights")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the data and the steps")
    parser.add_argument("--jobs", type=int, default=1, help="processes, of one thread each")
    options = parser.parse_args(arguments)
    if not options.scale > 0:
        parser.error(f"--scale must be positive, got {options.scale}")
    options.folder.mkdir(parents=True, exist_ok=True)
    with parallel_config(
        "loky", n_jobs=options.jobs, inner_max_num_threads=1, initializer=_log_progress
    ):
        weights = _TRAINERS[options.method](options.folder, options.seed, options.scale)
    np.savez_compressed(options.folder / f"{options.method}.npz", **weights)


if __name__ == "__main__":
    _log_progress()
    main()
