"""Kernels compute what their Python says, and their machine code is kept, renewed and never trusted when damaged."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rsclassify.kernels.lanes import (
    LANES,
    anywhere,
    exp,
    fma,
    is_single,
    like,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
    summed,
    where,
)
from rsclassify.kernels.loading import kernel


@kernel
def every_operation(counts, terms, out):
    (gain, step), shifts = terms
    x, y = like(out, load(counts, step)), load(shifts, 0)
    store(out, 0, fma(x, gain, y))
    store(out, LANES, where(x > 100, maximum(x, y), minimum(1 - y, y / 2)))
    store(out, 2 * LANES, sqrt(x) * exp(y - 9) + summed(y))
    store(out, 3 * LANES, 7 if is_single(out) else 8)
    return anywhere(x <= 3) + 2 * anywhere(x == 1000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stored", [np.uint8, np.int16, np.uint32])
def test_a_kernel_computes_what_its_python_does(stored, dtype):
    random = np.random.default_rng(0)
    counts, shifts = random.permutation(200).astype(stored), random.normal(size=LANES).astype(dtype)
    counts[7] = 2
    compiled, plain = np.zeros((2, 4, LANES), dtype)
    assert every_operation(counts, ((0.25, 5), shifts), compiled) == 1
    assert every_operation.__wrapped__(counts, ((0.25, 5), shifts), plain) == 1
    np.testing.assert_allclose(compiled, plain, rtol=100 * np.finfo(dtype).eps)


@kernel
def logs_and_back(values, out):
    for first in range(0, len(values), LANES):
        store(out, first, log(load(values, first)))
        store(out, len(values) + first, exp(log(load(values, first))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_and_exp_are_as_precise_as_their_type(dtype):
    limits = np.finfo(dtype)
    values = np.r_[0, 1, 1 - np.geomspace(limits.eps, 0.5, 510), np.geomspace(4 * limits.tiny, 1, 512)].astype(dtype)
    logs, back = out = np.empty((2, len(values)), dtype)
    logs_and_back(values, out)
    assert logs[:2].tolist() == [-np.inf, 0] and back[:2].tolist() == [0, 1]
    np.testing.assert_allclose(logs[2:], np.log(values[2:].astype(np.longdouble)), rtol=3 * limits.eps)
    assert (abs(back[2:] / values[2:] - 1) < 3 * limits.eps * (1 - logs[2:])).all()


@kernel
def add_up(values, step):
    total = 0
    for row in range(0, len(values), step):
        total += values[row, -1]
    return total


def test_strided_arrays_and_failures():
    values = np.arange(24).reshape(4, 6)
    assert (add_up(values, 1), add_up(values.T, 2), add_up(values[::-1, :2], 3)) == (56, 60, 20)
    with pytest.raises(RuntimeError, match="add_up failed"):
        add_up(values, 0)


@pytest.fixture
def program(tmp_path):
    """Runs a kernel whose helper is in another file. Tells its result, and whether it had to be compiled."""
    (tmp_path / "helper.py").write_text("def change(x):\n    return x + 1\n")
    (tmp_path / "main.py").write_text(
        "import sys\nfrom helper import change\nfrom rsclassify.kernels.loading import kernel\n"
        "@kernel\ndef run(x):\n    return change(x)\nprint(run(20), 'numba' in sys.modules)\n"
    )

    def run(cache=tmp_path / "cache"):
        environment = os.environ | {"RSCLASSIFY_CACHE": str(cache), "PYTHONPATH": str(Path(__file__).parents[2])}
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], env=environment, text=True).strip()

    return run


def test_code_is_kept_until_it_is_outdated_or_damaged(program, tmp_path):
    assert [program(), program()] == ["21 True", "21 False"]
    (tmp_path / "helper.py").write_text("def change(x):\n    return x * 2\n")
    assert program() == "40 True"
    (kept,) = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:-30] + bytes(30))
    assert [program(), program()] == ["40 True", "40 False"]


def test_kernels_run_where_nothing_can_be_kept(program, tmp_path):
    assert program(cache=tmp_path / "helper.py" / "cache") == "21 True"


def test_an_edit_under_a_running_program_leaves_no_stale_code(program, tmp_path):
    (tmp_path / "helper.py").write_text(
        "def change(x):\n    return x + 1\nopen(__file__, 'w').write('def change(x):\\n    return x + 2\\n')\n"
    )
    assert [program(), program()] == ["21 True", "22 True"]
