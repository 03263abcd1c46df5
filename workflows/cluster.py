"""Map an event on a dask cluster: local processes, SLURM jobs, or one worker for each GPU.

    python workflows/cluster.py [RASTERS] [--event TIME] [--on local|slurm|cuda] [-o DIR]

With no arguments it runs on the simulated sample data. Every worker must be able to import dpm
and to reach RASTERS and DIR. slurm needs the package dask-jobqueue, and cuda needs dask-cuda.
"""

from pathlib import Path
from typing import Any

import click
from distributed import Client, LocalCluster

import dpm

SAMPLE = Path(__file__).parents[1] / "sample_data" / "coherence"


def start_cluster(kind: str, workers: int) -> Any:
    if kind == "slurm":
        from dask_jobqueue import SLURMCluster

        # Add your site's queue= and account=, or set them in dask's jobqueue.yaml.
        return SLURMCluster(n_workers=workers, cores=8, processes=1, memory="8GB", walltime="30:00")
    if kind == "cuda":
        from dask_cuda import LocalCUDACluster

        # Each worker sees one GPU. Its other threads read and score while the GPU forecasts.
        return LocalCUDACluster(threads_per_worker=8, dashboard_address=None)
    return LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None)


@click.command(help=__doc__)
@click.argument("rasters", default=str(SAMPLE))
@click.option("--event", default="2024-09-01", help="ISO date or time of the event.")
@click.option("--on", "kind", type=click.Choice(["local", "slurm", "cuda"]), default="local")
@click.option("--workers", default=2)
@click.option("-o", "--output", "out", default="out/cluster", type=click.Path(path_type=Path))
def main(rasters: str, event: str, kind: str, workers: int, out: Path) -> None:
    with start_cluster(kind, workers) as cluster, Client(cluster):
        dpm.run(rasters, out, event=event)
    click.echo(f"Open {out / 'dpm.tif'} in QGIS.")


if __name__ == "__main__":
    main()
