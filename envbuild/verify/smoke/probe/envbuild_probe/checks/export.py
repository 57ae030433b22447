"""A small PointNet goes to ONNX, and must give torch's answer in onnxruntime and TensorRT."""

from __future__ import annotations

import inspect
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..model import CPU, CUDA, Outcome, Skipped, expect, expect_close
from . import reference

MODEL, INPUT, OUTPUT = "model.onnx", "points", "scores"
POINTS = 64
# GPUs multiply in TF32 unless told otherwise.
TOLERANCE = {CPU: 1e-4, CUDA: 1e-2}


def _export_model() -> tuple[Any, Any]:
    """Write MODEL. Return a batch that the export has not seen, and torch's scores for it."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [nn.Conv1d(3, 16, 1), nn.BatchNorm1d(16), nn.ReLU(), nn.Conv1d(16, 32, 1)]
    model = nn.Sequential(*layers, nn.MaxPool1d(POINTS), nn.Flatten(), nn.Linear(32, 8)).eval()
    points = torch.tensor(reference.batch(POINTS)).transpose(1, 2).contiguous() * 4
    options: dict[str, Any] = {"input_names": [INPUT], "output_names": [OUTPUT]}
    if "dynamo" in inspect.signature(torch.onnx.export).parameters and not find_spec("onnxscript"):
        options["dynamo"] = False  # the newer exporter needs onnxscript
    try:
        torch.onnx.export(model, (torch.zeros_like(points),), MODEL, **options)
    except Exception as error:
        if not find_spec("onnx") and "onnx is not installed" in str(error):
            raise Skipped("this torch exports only with the package onnx") from error
        raise
    with torch.no_grad():
        return points, model(points).tolist()


def check_onnx(device: str) -> Outcome:
    """Check that onnxruntime gives torch's scores, and on the device that was asked for."""
    import onnxruntime

    provider = "CUDAExecutionProvider" if device == CUDA else "CPUExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise Skipped("this onnxruntime is built without CUDA; onnxruntime-gpu has it")
    points, scores = _export_model()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2  # else it pins a thread to each core, allowed or not
    session = onnxruntime.InferenceSession(MODEL, options, providers=[provider])
    expect(provider in session.get_providers(), "onnxruntime fell back to the CPU")
    (result,) = session.run([OUTPUT], {INPUT: points.numpy()})
    expect_close("onnxruntime's score", result, scores, TOLERANCE[device])
    return Outcome(reason=f"onnxruntime {onnxruntime.__version__}")


def check_tensorrt(device: str) -> Outcome:
    """Check that TensorRT builds an engine from the model, and that it gives torch's scores."""
    import tensorrt as trt
    import torch

    version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    if version < (8, 5):
        raise Skipped(f"the check needs TensorRT 8.5 or later, and this is {trt.__version__}")
    points, scores = _export_model()
    points = points.to(device)
    result = torch.full((len(scores), len(scores[0])), float("nan"), device=device)

    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    # From version 10 every network has an explicit batch, and the flag is deprecated.
    flags = 0
    if version < (10,):
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, logger)
    parsed = parser.parse_from_file(str(Path(MODEL).absolute()))
    errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
    expect(parsed, f"TensorRT cannot read the ONNX model: {errors}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 28)
    plan = builder.build_serialized_network(network, config)
    expect(plan is not None, "TensorRT built no engine")

    runtime = trt.Runtime(logger)  # it must outlive the engine
    engine = runtime.deserialize_cuda_engine(plan)
    expect(engine is not None, "TensorRT cannot load the engine that it built")
    context = engine.create_execution_context()
    expect(context is not None, "TensorRT made no execution context")
    for name, tensor in ((INPUT, points), (OUTPUT, result)):
        expect(context.set_tensor_address(name, tensor.data_ptr()), f"the engine has no {name}")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()  # the tensors were filled on another stream
    expect(context.execute_async_v3(stream.cuda_stream), "TensorRT did not start the engine")
    stream.synchronize()
    expect_close("TensorRT's score", result, scores, TOLERANCE[device])
    return Outcome(reason=f"TensorRT {trt.__version__}")
