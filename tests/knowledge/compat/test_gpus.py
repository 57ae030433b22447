import pytest

from envbuild.core.errors import InputError
from envbuild.core.tables import rows
from envbuild.knowledge.compat.builds import reach
from envbuild.knowledge.compat.gpus import GpuRow, find_gpu, find_gpus

NAMES = {
    37: ["Tesla K80"],
    52: ["GeForce GTX TITAN X", "Tesla M40 24GB"],
    60: ["Tesla P100-PCIE-16GB"],
    61: ["GeForce GTX 1080 Ti", "1080ti", "GTX 1060 6GB", "TITAN X (Pascal)", "NVIDIA TITAN Xp"],
    70: ["Tesla V100-SXM2-32GB", "Tesla V100S-PCIE-32GB", "GRID V100-16Q", "v100", "V100 32G"],
    75: ["Tesla T4", "GeForce RTX 2070 with Max-Q Design", "GTX 1660 SUPER", "Quadro RTX 6000"],
    80: [
        *("NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe", "A100-SXM4-40GB MIG 1g.5gb"),
        *("GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-1a2b-3c)", "8x A100", "A100 x 4", "A100*2"),
    ],
    86: ["RTX 3060 Laptop GPU", "NVIDIA A10G", "A6000", "RTX A2000 12GB", "3090Ti", "8.6", "sm86"],
    89: [
        *("NVIDIA RTX 6000 Ada Generation", "NVIDIA GeForce RTX 4070 Ti SUPER", "4090D", "L40S"),
        *("\uff32\uff34\uff38 4090", "compute_89", "8.9+PTX", "89", "RTX 4000 SFF Ada Generation"),
    ],
    90: ["NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL", "NVIDIA H200", "H20", "sm_90a"],
    100: ["NVIDIA B200", "10.0"],
    120: [
        *("NVIDIA GeForce RTX 5060", "rtx-5090", "sm_120", "12.0", "RTX 5090 D v2"),
        "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
    ],
}


@pytest.mark.parametrize(("name", "sm"), [(name, sm) for sm in NAMES for name in NAMES[sm]])
def test_names_as_people_and_nvidia_smi_write_them(name, sm):
    assert find_gpu(name).sm == sm
    assert find_gpus(name) == [find_gpu(name)]


@pytest.mark.parametrize(
    ("name", "sm"),
    {
        "NVIDIA B300 SXM6 AC": 103,
        "NVIDIA RTX 6000D": 120,
        "RTX 6000 D 84GB": 120,
        "6000D": 120,
        "NVIDIA RTX 2000E Ada Generation": 89,
        "Quadro P3200 with Max-Q Design": 61,
        "Quadro M2000": 52,
        "Quadro M2000M": 50,
        "GeForce GTX 980M": 52,
        "GeForce GTX 970M": 52,
        "GeForce GTX 780 Ti": 35,
        "NVIDIA P106-100": 61,
        "NVIDIA L2": 89,
        "NVIDIA GeForce RTX 2050": 86,
        "NVIDIA RTX A400": 86,
        "NVIDIA RTX 500 Ada Generation Laptop GPU": 89,
        "NVIDIA RTX PRO 1000 Blackwell Generation Laptop GPU": 120,
        "NVIDIA GeForce MX450": 75,
        "GeForce GTX 960M": 50,
        "NVIDIA T4G": 75,
        "NVIDIA A100-PG509-200": 80,
        "NVIDIA A800 40GB Active": 80,
        "Tesla V100-SXM3-32GB-H": 70,
        "GRID A100DX-80C": 80,
        "GRID A100D-7-80C": 80,
        "NVIDIA H100XM-80C": 90,
        "NVIDIA H100L-94C": 90,
        "NVIDIA H100-1-10CME": 90,
        "GRID V100DX-32Q": 70,
        "GRID P100C-12Q": 60,
        "GRID T4-1B4": 75,
        "GRID RTX6000P-24Q": 75,
        "GRID RTX6000-24Q": 75,
        "NVIDIA RTX6000-Ada-48Q": 89,
        "NVIDIA RTXA6000-48Q": 86,
        "NVIDIA L40S-48C": 89,
        "NVIDIA RTX Pro 6000 Blackwell DC-96Q": 120,
    }.items(),
)
def test_boards_laptop_chips_and_virtual_gpus(name, sm):
    assert [gpu.sm for gpu in find_gpus(name)] == [sm]


def test_every_name_in_the_table_finds_its_own_row():
    for row in rows(GpuRow):
        for name in row.names:
            for written in (name, name.lower(), f"NVIDIA {name}"):
                found = find_gpu(written)
                assert (found.sm, found.arm) == (row.sm, row.arm), written


@pytest.mark.parametrize("name", ["RTX 6000", "RTX 4000", "RTX 5000", "TITAN X", "NVIDIA TITAN X"])
def test_a_name_of_several_generations_is_not_guessed(name):
    with pytest.raises(InputError, match="could be"):
        find_gpu(name)


@pytest.mark.parametrize("name", ["", "NVIDIA", "RTX 9090", "MI300X", "A1000000", "1.2", "32"])
def test_an_unknown_name_is_not_guessed(name):
    with pytest.raises(InputError):
        find_gpu(name)


def test_several_names():
    assert [gpu.name for gpu in find_gpus("t4 A100; RTX 4090")] == ["T4", "A100", "RTX 4090"]
    with pytest.raises(InputError, match="'T4 Z9' is not a GPU"):
        find_gpus("T4 Z9")


@pytest.mark.parametrize(
    ("machine_code", "ptx", "gpu", "verdict"),
    [
        ((86,), (), "RTX 4090", "machine code"),
        ((89,), (), "RTX 3090", "none"),
        ((80,), (), "H100", "none"),
        ((100,), (), "RTX 5060", "none"),
        ((86,), (), "Jetson Orin", "none"),
        ((87,), (), "RTX 4090", "none"),
        ((35, 50, 60, 70, 75), (50,), "T4", "machine code"),
        ((35, 50, 60, 70, 75), (50,), "A100", "ptx"),
        ((75,), (75,), "V100", "none"),
    ],
)
def test_which_code_runs_where(machine_code, ptx, gpu, verdict):
    assert reach(machine_code, ptx, find_gpu(gpu).sm) == verdict
