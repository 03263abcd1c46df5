"""Train the default VAE on Fashion-MNIST, and report its test loss and how long that took.

    python benchmarks/vae_fashion_mnist.py [FOLDER] [--keep DIR]

The default folder is where Debian's dataset-fashion-mnist puts the IDX files.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

TARGET_NATS = 240
TARGET_SECONDS = 300


def dpm_vae(*arguments: object) -> str:
    command = [sys.executable, "-m", "dpm", "vae", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@click.command(help=__doc__)
@click.argument("folder", default="/usr/share/datasets/fashion-mnist", type=click.Path(exists=True))
@click.option("--keep", metavar="DIR", help="Leave the model and its pictures here.")
def main(folder: str, keep: str | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(keep or scratch)
        model, start = out / "fashion.safetensors", time.perf_counter()
        dpm_vae("train", folder, "-o", model, "--device", "cpu")
        seconds, usage = time.perf_counter() - start, os.times()
        report = json.loads(
            dpm_vae("evaluate", model, folder, "--json", "--importance-samples", 20)
        )
        if keep:
            dpm_vae("sample", model, "-o", out / "samples.png")
            dpm_vae("reconstruct", model, folder, "-o", out / "reconstructions.png")
            dpm_vae("traverse", model, "-o", out / "traversal.png")
    report.update(seconds=seconds, cpu_seconds=usage.children_user + usage.children_system)
    click.echo(json.dumps(report, indent=2))
    if report["negative_elbo"] > TARGET_NATS or seconds > TARGET_SECONDS:
        sys.exit(f"Missed the target of {TARGET_NATS} nats within {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
