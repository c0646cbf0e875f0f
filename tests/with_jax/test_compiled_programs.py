"""The compilation cache with real JAX, in processes that make an error of any warning."""

import json
import os
import subprocess
import sys

import pytest

from gusset.execution import compilation_cache, compilation_hook
from gusset.store.layout import Store

PROGRAM = """
from gusset.execution import compilation_hook
compilation_hook.install()
import json, jax, numpy
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("/cache_hits")))
{before}
@jax.jit
def step(x):
    with jax.named_scope({scope!r}):
        return jax.numpy.sin(x) * {factor}
value = float(step(numpy.float32(1)))
seen = {after}
print(json.dumps(dict(value=value, hits=sum(hits), seen=seen)))
"""


@pytest.fixture
def run(tmp_path):
    def run_program(before="", after="None", scope="old_name", factor=2, **variables):
        code = PROGRAM.format(before=before, after=after, scope=scope, factor=factor)
        with compilation_cache.opened(Store(tmp_path / "store"), "0" * 64) as cache:
            environ = {**os.environ, **cache.variables(lambda path, *_, **__: path), **variables}
            command = [sys.executable, "-Werror", "-c", code]
            done = subprocess.run(command, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {**json.loads(done.stdout), "stderr": done.stderr}

    return run_program


def test_a_program_is_compiled_once_and_a_changed_one_again(run):
    first, second, changed = run(), run(after="jax.config.jax_compilation_cache_dir"), run(factor=3)
    assert (first["hits"], changed["hits"]) == (0, 0)
    assert second == {**first, "hits": 1}
    assert changed["value"] == pytest.approx(1.5 * first["value"])


def test_a_torn_entry_is_replaced_in_silence(run, tmp_path):
    first = run()
    for entry in tmp_path.glob("store/compiled/*/*"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert run() == first
    assert run()["hits"] == 1


def test_a_cached_program_calls_todays_python(run):
    call = "float(jax.jit(lambda x: jax.pure_callback(lambda x: x * {}, x, x))(numpy.float32(1)))"
    assert [run(after=call.format(n))["seen"] for n in (2, 3)] == [2, 3]


def test_a_projects_own_settings_win(run, tmp_path):
    run()
    assert run(JAX_ENABLE_COMPILATION_CACHE="false")["hits"] == 0
    own = f"jax.config.update('jax_compilation_cache_dir', '{tmp_path}/own')"
    assert run(own)["hits"] == 0
    assert not any(tmp_path.glob("own/*")), "Its threshold of a second holds"
    run(own, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    assert any(tmp_path.glob("own/jit_step-*"))


def test_a_test_that_looks_at_the_compiler_sees_todays_program(run, tmp_path):
    run()
    text = "step.lower(numpy.float32(1)).compile().as_text()"
    renamed = run(scope="new_name", after=text)
    assert renamed["hits"] == 1
    assert "new_name" in renamed["seen"] and "old_name" not in renamed["seen"]
    run(XLA_FLAGS=f"--xla_dump_to={tmp_path}/dump")
    assert any(tmp_path.glob("dump/*jit_step*"))
    logged = run(JAX_LOG_COMPILES="1")["stderr"]
    assert "Finished XLA compilation" in logged and "cache" not in logged


def test_a_test_that_watches_the_compiler_sees_it_run(run):
    run()
    spy = """
from jax._src import compiler
name = next(n for n in ("backend_compile_and_load", "backend_compile") if hasattr(compiler, n))
calls, real = [], getattr(compiler, name)
setattr(compiler, name, lambda *a, **k: calls.append(1) or real(*a, **k))
"""
    assert run(spy, after="len(calls)")["seen"] == 1


def test_releases_whose_cache_is_broken_go_without():
    sound = [(0, 8, 1), (0, 10, 2), (1, 0, 0)]
    versions = [(0, 4, 30), (0, 8, 2), (0, 9, 0, 1), (0, 10, 1), *sound]
    assert list(filter(compilation_hook.is_sound, versions)) == sound
