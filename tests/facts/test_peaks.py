"""Which published peaks a GPU gets. The right values are the makers', halved where they assume sparsity."""

import pytest

import proflake
from hlo_builders import Program, capture_with

UNKNOWN = None, None
# Each has the name, architecture, cores and GiB that a capture states, then its 16-bit TFLOP/s and its GB/s.
GPUS = [
    ("NVIDIA H100 80GB HBM3", "9.0", 132, 79.2, (1979 / 2, 3350)),
    ("NVIDIA H100 80GB HBM3", "9.0", 132, 0, (1979 / 2, 3350)),
    ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", "9.0", 60, 39.5, UNKNOWN),
    ("NVIDIA H100 NVL", "9.0", 132, 93.1, (1671 / 2, 3900)),
    ("NVIDIA H200 NVL", "9.0", 132, 139.8, (1671 / 2, 4800)),
    ("NVIDIA H200", "9.0", 132, 139.8, (1979 / 2, 4800)),
    ("NVIDIA GH200 120GB", "9.0", 132, 94.5, (1979 / 2, 4000)),
    ("NVIDIA B200", "10.0", 148, 178.4, (4500 / 2, 7700)),
    ("NVIDIA A100 80GB PCIe", "8.0", 108, 79.2, (312, 1935)),
    ("NVIDIA A100-SXM4-80GB", "8.0", 108, 79.2, (312, 2039)),
    ("NVIDIA A100-SXM4-40GB", "8.0", 108, 0, (312, 1555)),
    ("Tesla V100S-PCIE-32GB", "7.0", 80, 31.7, (130, None)),
    ("Tesla T4", "7.5", 40, 14.6, (65, 320)),
    ("AMD Radeon Graphics", "9.4", 304, 192, (1307.4, 5300)),
    ("", "9.4", 304, 256, (1307.4, 6000)),
    ("", "8.0", 108, 39.5, (312, 1555)),
    # These share their architecture and cores with a T4, an L4, a V100 and an H100 SXM.
    ("NVIDIA GeForce RTX 2070 SUPER", "7.5", 40, 7.8, UNKNOWN),
    ("", "7.5", 40, 7.8, UNKNOWN),
    ("NVIDIA GeForce RTX 4080 Laptop GPU", "8.9", 58, 11.7, UNKNOWN),
    ("NVIDIA TITAN V", "7.0", 80, 11.8, UNKNOWN),
    ("", "9.0", 132, 93.1, UNKNOWN),
]
UNLISTED_AMD = {"device_vendor": "AMD", "core_count": 80, "memory_bandwidth": 2662400000000}


@pytest.fixture(scope="module")
def peaks(tmp_path_factory):
    """The TFLOP/s and GB/s of each of the GPUs in order, and last those of the unlisted one."""
    stated = [
        {
            "gpu_device_name": name,
            "compute_cap_major": int(architecture.partition(".")[0]),
            "compute_cap_minor": int(architecture.partition(".")[2]),
            "core_count": cores,
            "memory_size": int(gibibytes * 2**30),
        }
        for name, architecture, cores, gibibytes, _ in GPUS
    ]
    planes = {f"/device:GPU:{number}": stats for number, stats in enumerate([*stated, UNLISTED_AMD])}
    program = Program()
    program.add("add", "f32[4]", "add", "f32[4]", "f32[4]")
    work = {device: {"Stream #1(Compute)": [program.kernel("add", 0)]} for device in planes}
    with proflake.open(capture_with(tmp_path_factory.mktemp("peaks"), [program], work, planes)) as session:
        rows = session.sql("SELECT device, peak_flops_per_second / 1e12, peak_bytes_per_second / 1e9 FROM devices")
        found = {row[0]: row[1:] for row in rows.fetchall()}
    return [found[device] for device in planes]


@pytest.mark.parametrize("number", range(len(GPUS)), ids=[f"{gpu[0] or gpu[1]}, {gpu[3]} GiB" for gpu in GPUS])
def test_a_gpu_gets_its_own_models_peaks_or_none(peaks, number):
    assert list(peaks[number]) == [figure and pytest.approx(figure, rel=0.001) for figure in GPUS[number][-1]]


def test_the_bandwidth_that_rocm_states_is_not_used(peaks):
    assert peaks[-1] == UNKNOWN
