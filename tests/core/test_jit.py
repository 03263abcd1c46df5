from numba.core import caching

from dpm.core.jit import jit


def test_a_loop_runs_where_numba_has_nowhere_to_cache_it(monkeypatch):
    def read_only(_):
        raise PermissionError

    def double(value):
        return 2 * value

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert jit(double)(21) == 42
