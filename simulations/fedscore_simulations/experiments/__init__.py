"""Simulated multi-site experiments: federation against pooled rows, each site alone, and averaged scores."""

from fedscore_simulations.experiments.design import Experiment, load_experiment
from fedscore_simulations.experiments.running import run_experiment
from fedscore_simulations.experiments.splitting import split_table

__all__ = ["Experiment", "load_experiment", "run_experiment", "split_table"]
