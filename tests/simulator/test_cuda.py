"""The GPU path: under numba's CUDA simulator, through NVIDIA's compiler, and on a GPU where there is one."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from hairpin.harness.simulator.layout import BLOCK, FRAME
from hairpin.scenarios.errors import BackendUnusableError

pytest.importorskip("numba_cuda", reason="needs the cuda extra")

from numba import cuda

pytestmark = pytest.mark.extra

ON_CUDA = """
import json, sys
from hairpin.harness.backends.sim import SimBackend
from hairpin.scenarios.plugin import BackendSetup
from hairpin.scenarios.sources.toml import load_space

for space, batch in json.load(sys.stdin).items():
    setup = BackendSetup(load_space(space), options={"device": "cuda"}, driver=sys.argv[1] or None)
    runs = SimBackend(setup).run_many(batch, range(len(batch)))
    print(json.dumps([[*run.measures.values(), run.duration_s] for run in runs]))
"""
EVERYONE = {
    "vehicle_in_front": 1,
    "vehicle_in_adjacent_lane": 1,
    "vehicle_in_opposite_lane": 1,
    "pedestrian": 1,
}
BATCHES = {
    "driving": [
        EVERYONE | {"road_type": 1, "vehicle_target_speed": 40, "weather": 5},
        EVERYONE | {"road_type": 2, "road_ID": 2, "vehicle_in_front_two_wheeled": 1},
        EVERYONE | {"road_ID": 2, "time_of_day": 2},
    ],
    "cut-in": [{"gap_m": 2, "slower_by_kmh": 15, "lateral_speed_mps": 3, "friction": 0.1}, {"side": "right"}],
    "crossing": [{"lead_time_s": 1, "walking_speed_mps": 2}],
}


def as_table(runs):
    return np.array([[*run.measures.values(), run.duration_s] for run in runs])


@pytest.mark.parametrize("name", [None, "ideal", "r157"])
def test_the_cuda_simulator_agrees_with_the_cpu(sim, name):
    batches = {space: batch for space, batch in BATCHES.items() if name is None or space != "driving"}
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", ON_CUDA, name or ""],
        input=json.dumps(batches),
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        text=True,
    )
    for (space, batch), line in zip(batches.items(), printed.splitlines(), strict=True):
        runs = sim(space, name).run_many(batch, range(len(batch)))
        assert np.array(json.loads(line)) == pytest.approx(as_table(runs), abs=1e-4)
        assert name == "ideal" or 0 in (
            runs[0].measures.get("min_distance_m"),
            runs[0].measures.get("min_dist_with_other_vehicles"),
        )


def test_the_kernel_compiles_for_an_h100_in_single_precision(monkeypatch):
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    from hairpin.harness.simulator.cuda import kernel

    try:
        for library in ("nvrtc", "nvvm"):
            load_nvidia_dynamic_lib(library)
    except DynamicLibNotFoundError:
        pytest.skip("needs NVIDIA's compiler libraries, but no GPU")
    h100 = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: h100)
    arrays = numba.from_dtype(BLOCK)[::1], numba.from_dtype(FRAME)[:, ::1]
    ptx, _ = cuda.compile_ptx(
        kernel().py_func, (*arrays, numba.float32, numba.int64, numba.boolean), cc=(9, 0)
    )
    assert ".entry" in ptx
    assert ".f32" in ptx
    assert ".f64" not in ptx


@pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("space", BATCHES)
def test_a_gpu_agrees_with_the_cpu(sim, scenarios, space):
    batch = scenarios(sim(space), 10_000)
    on_cpu, on_gpu = (as_table(sim(space, device=d).run_many(batch, range(10_000))) for d in ("cpu", "cuda"))
    # A GPU fuses multiplications with additions, which can tip a run that is on a knife's edge.
    assert np.isclose(on_cpu, on_gpu, atol=0.02).all(axis=1).mean() > 0.97


@pytest.mark.skipif(cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_remedy_is_given(sim):
    with pytest.raises(BackendUnusableError, match="--device cpu"):
        sim(device="cuda")
