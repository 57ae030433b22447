"""torch itself: its build, NumPy, and the libraries behind convolution and matmul."""

from __future__ import annotations

import random

from ..model import Outcome, expect, expect_close
from ..spec import Spec

# Small whole numbers are exact in TF32; this leaves room for Winograd and FFT convolutions.
TOLERANCE = 1e-2


def check_torch(spec: Spec) -> Outcome:
    import torch

    cuda = torch.version.cuda
    build = f"torch {torch.__version__} for {f'CUDA {cuda}' if cuda else 'the CPU'}"
    if spec.cuda:
        # A torch build runs with every minor version of its major CUDA version.
        fits = cuda and cuda.split(".")[0] == spec.cuda.split(".")[0]
        expect(fits, f"the recipe asks for CUDA {spec.cuda}, but {torch.__file__} is {build}")
    return Outcome(reason=build)


def check_numpy(device: str) -> None:
    import numpy
    import torch

    array = numpy.array([1.0, 2.0, 3.0], dtype=numpy.float32)
    expect_close("an array passed through torch", (torch.from_numpy(array) * 2).numpy(), [2, 4, 6])


def _whole_numbers(seed: int, rows: int, columns: int) -> list[list[float]]:
    source = random.Random(seed)
    return [[float(source.randint(-4, 4)) for _ in range(columns)] for _ in range(rows)]


def check_convolution(device: str) -> None:
    import torch

    # Two images, because torch leaves a single small one to a plain loop and not to oneDNN.
    channels, side, outputs, taps = range(3), range(6), range(4), range(3)
    images = [[_whole_numbers(3 * n + c, 8, 8) for c in channels] for n in range(2)]
    kernels = [[_whole_numbers(10 + 3 * o + c, 3, 3) for c in channels] for o in outputs]

    def at(image: list[list[list[float]]], o: int, y: int, x: int) -> float:
        places = ((c, i, j) for c in channels for i in taps for j in taps)
        return sum(image[c][y + i][x + j] * kernels[o][c][i][j] for c, i, j in places)

    def under(c: int, i: int, j: int) -> float:
        return sum(image[c][y + i][x + j] for image in images for y in side for x in side)

    weight = torch.tensor(kernels, device=device, requires_grad=True)
    result = torch.nn.functional.conv2d(torch.tensor(images, device=device), weight)
    wanted = [[[[at(n, o, y, x) for x in side] for y in side] for o in outputs] for n in images]
    expect_close("the convolution", result, wanted, TOLERANCE)
    result.sum().backward()
    gradient = [[[under(c, i, j) for j in taps] for i in taps] for c in channels]
    expect_close("the kernel's gradient", weight.grad, [gradient] * len(outputs), TOLERANCE)


def check_matmul(device: str) -> None:
    import torch

    left, right = _whole_numbers(1, 32, 48), _whole_numbers(2, 48, 24)
    product = torch.mm(torch.tensor(left, device=device), torch.tensor(right, device=device))
    wanted = [[sum(a * b for a, b in zip(row, column)) for column in zip(*right)] for row in left]
    expect_close("the product", product, wanted, TOLERANCE)
