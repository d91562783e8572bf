"""Training of many networks: jobs on threads or Dask, the run store, and searches over settings.

A strategy in `strategies` proposes batches of settings from a `search_space`, and the loop in `search` pairs them with
`data` as `jobs`. `workload` groups the jobs into packs, `execution` trains the packs that `store` lacks, and `result`
presents the `tables` of their runs.
"""

from xiphias.sweeps.api import sweep
from xiphias.sweeps.execution import run_jobs
from xiphias.sweeps.jobs import ExecutionOptions, Fold, Job, Run, TargetArrays
from xiphias.sweeps.result import SweepResult
from xiphias.sweeps.setting import Setting

__all__ = ["ExecutionOptions", "Fold", "Job", "Run", "Setting", "SweepResult", "TargetArrays", "run_jobs", "sweep"]
