import pytest

from dpm.core.atomic import atomic_output, staged_outputs
from dpm.core.errors import InputError, OutputExistsError
from dpm.core.scheduler import run_tasks


def write_two_then_fail(folder):
    with staged_outputs(folder, overwrite=True) as staging:
        (staging / "a").write_text("new")
        (staging / "b").write_text("new")
        raise InputError("bad")


def test_a_failure_leaves_earlier_files_and_no_new_folder(tmp_path):
    (tmp_path / "a").write_text("old")
    for folder in (tmp_path, tmp_path / "deep" / "er"):
        with pytest.raises(InputError):
            write_two_then_fail(folder)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(OutputExistsError), atomic_output(tmp_path / "photos", overwrite=True):
        pass


def test_tasks_return_in_order_and_items_stay_data():
    items = [(len, "abc"), ["x"], "working-function"]
    assert run_tasks(lambda item: item, items, "Working") == items
