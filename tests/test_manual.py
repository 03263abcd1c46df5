"""The manual's examples and the recipes run as written."""

import copy
import logging
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dask.base import tokenize

import dpm
from dpm.forecast import training
from dpm.vae import steps
from tests.commands import succeeds

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
UNSET = repr(dpm.vae.Settings())


@pytest.fixture(scope="module", autouse=True)
def shared_trainings():
    """Training is repeatable, so examples that train on the same data share one result."""
    trained = {}

    def once(fit):
        def shared(*arguments, **options):
            given = [each for each in arguments if not (each is None or repr(each) == UNSET)]
            key = tokenize(fit.__name__, given, options)
            if key not in trained:
                trained[key] = fit(*arguments, **options)
            return copy.deepcopy(trained[key])

        return shared

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "fit_forecaster", once(training.fit_forecaster))
        patch.setattr(steps, "train_on_patches", once(steps.train_on_patches))
        yield


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """What the README's first command leaves, on which the other pages build."""
    folder = tmp_path_factory.mktemp("manual") / "out"
    dpm.run(ROOT / "sample_data" / "coherence", folder, event="2024-09-01")
    return folder


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_data", "sample_data")
    if not re.search(r"^dpm run .* -o out$", page.read_text(), re.MULTILINE):
        shutil.copytree(first_run, "out")
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in filter(str.strip, code.replace("\\\n", " ").splitlines()):
            program, *arguments = shlex.split(line, comments=True)
            assert program == "dpm"
            succeeds(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("recipe", "min_pr_auc"),
    [
        ("one_event.py", 0.7),
        ("monitoring.sh", 0.7),
        ("cluster.py", 0.7),
        ("vae.py", 0.4),
        ("paper.py --epochs 6 --pixels 1280 --aoi 31.87,38.79,31.92,38.82", 0.3),
    ],
)
def test_recipes_map_the_sample(recipe, min_pr_auc, tmp_path, monkeypatch, caplog):
    script, *arguments = recipe.split()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    caplog.set_level(logging.WARNING, "dpm")  # and so restored after a recipe that changes it
    if script.endswith(".sh"):
        subprocess.run(["bash", ROOT / "workflows" / script], check=True)
    else:
        runpy.run_path(ROOT / "workflows" / script)["main"](arguments, standalone_mode=False)
    (result,) = tmp_path.glob("out/*/dpm.tif")
    found = dpm.evaluate_map(result, ROOT / "sample_data" / "truth.tif")
    assert found.pr_auc > min_pr_auc
