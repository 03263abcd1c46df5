"""Real QGIS and real Chromium, for tests that skip where these are not installed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SYSTEM_PYTHON = "/usr/bin/python3"


def draw_in_qgis(sources, folder):
    """For each layer, what QGIS says of it, with its RGBA ``picture``."""
    found = [SYSTEM_PYTHON, "-c", "import qgis"]
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run(found, env=environment).returncode:
        pytest.skip("QGIS is not installed")
    script = Path(__file__).with_name("qgis_probe.py")
    done = subprocess.run(
        [SYSTEM_PYTHON, script, folder, *sources], env=environment, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return [
        layer | {"picture": np.asarray(Image.open(folder / f"{n}.png").convert("RGBA"))}
        for n, layer in enumerate(json.loads(done.stdout.splitlines()[-1]))
    ]


def open_in_chromium(page, folder):
    """The page's DOM, its console messages, and the URLs that the page asked for."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--enable-logging=stderr", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    net_log = folder / "net.json"
    flags += [f"--user-data-dir={folder / 'profile'}", f"--log-net-log={net_log}"]
    done = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    events = (event.get("params", {}) for event in json.loads(net_log.read_text())["events"])
    # The browser's own requests have no initiating origin.
    asked = [e["url"] for e in events if e.get("initiator", "not an origin") != "not an origin"]
    return done.stdout, [line for line in done.stderr.splitlines() if "CONSOLE" in line], asked
