"""Check torch itself: its build, NumPy, and the libraries behind convolution and matmul."""

from __future__ import annotations

import random
from itertools import product

from ..model import Outcome, expect, expect_close
from ..spec import Spec

# Small whole numbers are exact in TF32; this leaves room for Winograd and FFT convolutions.
TOLERANCE = 1e-2


def check_torch(spec: Spec) -> Outcome:
    """Import torch, and check that it is built for the CUDA that the recipe asks for."""
    import torch

    cuda = torch.version.cuda
    target = f"CUDA {cuda}" if cuda else "the CPU"
    build = f"torch {torch.__version__} for {target}"
    if spec.cuda:
        # A torch build runs with every minor version of its major CUDA version.
        fits = cuda and cuda.split(".")[0] == spec.cuda.split(".")[0]
        expect(fits, f"the recipe asks for CUDA {spec.cuda}, but {torch.__file__} is {build}")
    return Outcome(reason=build)


def check_numpy(device: str) -> None:
    """Check that torch and NumPy can share an array, which needs versions that fit."""
    import numpy
    import torch

    array = numpy.array([1.0, 2.0, 3.0], dtype=numpy.float32)
    expect_close("an array passed through torch", (torch.from_numpy(array) * 2).numpy(), [2, 4, 6])


def _whole_numbers(seed: int, rows: int, columns: int) -> list[list[float]]:
    """Return a matrix of small whole numbers, which every format of floats holds exactly."""
    generator = random.Random(seed)
    matrix = []
    for _ in range(rows):
        matrix.append([float(generator.randint(-4, 4)) for _ in range(columns)])
    return matrix


def _three_channels(seed: int, side: int) -> list[list[list[float]]]:
    return [_whole_numbers(seed + channel, side, side) for channel in range(3)]


def check_convolution(device: str) -> None:
    """Compare a convolution and its gradient with sums in plain Python."""
    import torch

    # Two images, because torch leaves a single small one to a plain loop and not to oneDNN.
    channels, outputs, side, taps = range(3), range(4), range(6), range(3)
    images = [_three_channels(3 * image, 8) for image in range(2)]
    kernels = [_three_channels(10 + 3 * output, 3) for output in outputs]
    wanted = torch.zeros(len(images), len(outputs), len(side), len(side)).tolist()
    wanted_gradient = torch.zeros(len(outputs), len(channels), len(taps), len(taps)).tolist()
    for image, output, y, x in product(range(len(images)), outputs, side, side):
        for channel, dy, dx in product(channels, taps, taps):
            pixel = images[image][channel][y + dy][x + dx]
            wanted[image][output][y][x] += pixel * kernels[output][channel][dy][dx]
            wanted_gradient[output][channel][dy][dx] += pixel

    weight = torch.tensor(kernels, device=device, requires_grad=True)
    result = torch.nn.functional.conv2d(torch.tensor(images, device=device), weight)
    expect_close("the convolution", result, wanted, TOLERANCE)
    result.sum().backward()
    expect_close("the kernel's gradient", weight.grad, wanted_gradient, TOLERANCE)


def check_matmul(device: str) -> None:
    """Compare a product of matrices with sums in plain Python."""
    import torch

    left, right = _whole_numbers(1, 32, 48), _whole_numbers(2, 48, 24)
    result = torch.mm(torch.tensor(left, device=device), torch.tensor(right, device=device))
    wanted = []
    for row in left:
        wanted.append([sum(a * b for a, b in zip(row, column)) for column in zip(*right)])
    expect_close("the product", result, wanted, TOLERANCE)
