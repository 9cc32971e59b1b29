import os
import threading

import pytest
from helpers import assert_same, random, run_python

import arrayctx
from arrayctx.graph import build
from arrayctx.targets.opencl import target
from arrayctx.util.diskcache import DiskCache


@pytest.fixture
def scheduled(monkeypatch):
    """Grows each time that a graph is scheduled."""
    calls, make_plan = [], target.make_plan
    monkeypatch.setattr(target, "make_plan", lambda *a: calls.append(None) or make_plan(*a))
    return calls


def use(folder, constant=2.0, rule=None, **options):
    actx = arrayctx.create_array_context("lazy-opencl", cache_dir=folder)
    if rule:
        actx.passes["simplify"].rule("multiply")(rule)
    f = actx.compile(lambda x: x * constant, **options)
    return actx.to_numpy(f(actx.from_numpy(random(7))))


def test_a_second_process_needs_no_loopy(tmp_path):
    code = """
        import sys, numpy as np, arrayctx
        actx = arrayctx.create_array_context("lazy-opencl")
        f = actx.compile(lambda x: actx.np.cumsum(x) + x)
        x = actx.from_numpy(np.arange(3.0))
        print(actx.to_numpy(f(x)), f.plan(x).kernels[0].source_lines, "loopy" in sys.modules)
    """
    first, second = (run_python(code, ARRAYCTX_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.startswith("[0. 2. 5.] (Origin(")
    assert (first[-5:], second) == ("True\n", first.replace("True", "False"))


def test_the_key_covers_constants_rules_and_options(tmp_path, scheduled):
    x = random(7)
    for _ in range(2):
        assert_same(use(tmp_path), 2 * x)
        assert_same(use(tmp_path, 3.0), 3 * x)
        assert_same(use(tmp_path, rule=lambda node: build.pointwise("add", *node.inputs)), x + 2)
        assert_same(use(tmp_path, donate_argnames="x"), 2 * x)
        assert len(scheduled) == 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"?" + b[100:]]
)
def test_a_damaged_entry_is_replaced(tmp_path, scheduled, damage):
    use(tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert_same(use(tmp_path), 2 * random(7))
    assert len(scheduled) == 2


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path, scheduled):
    (tmp_path / "file").touch()
    for folder in (tmp_path / "file" / "cache", None):
        assert_same(use(folder), 2 * random(7))
    assert len(scheduled) == 2


def test_an_entry_under_another_name_is_not_misread(tmp_path):
    cache = DiskCache(tmp_path, 1000)
    cache.store("aa", b"contents")
    (tmp_path / "aa.entry").rename(tmp_path / "bb.entry")
    assert cache.load("bb") is None


def test_the_limit_drops_the_least_recently_used_and_what_killed_writers_left(tmp_path):
    cache = DiskCache(tmp_path, 300)
    (tmp_path / "killed.partial").write_bytes(bytes(100))
    (tmp_path / "notes.txt").write_bytes(bytes(1000))
    cache.store("aa", bytes(50))
    cache.store("bb", bytes(50))
    for age, name in enumerate(["bb.entry", "aa.entry", "killed.partial"]):
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    assert cache.load("aa") == bytes(50)
    cache.store("cc", bytes(150))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["aa.entry", "cc.entry", "notes.txt"]


def test_concurrent_writers_never_show_a_mixture(tmp_path):
    cache, seen = DiskCache(tmp_path, 250_000), set()

    def work(value):
        for _ in range(100):
            cache.store("aa", bytes([value]) * 100_000)
            seen.add(cache.load("aa"))

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set() < seen - {None} <= {bytes([value]) * 100_000 for value in range(4)}
