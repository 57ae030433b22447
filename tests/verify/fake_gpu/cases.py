"""Small programs that must end alike on a real GPU and on the fake one.

`python cases.py` prints each one's outcome as JSON, and `make test-gpu` compares the two. This runs
inside an environment, so it needs only torch.
"""

import copy
import io
import json
import pickle
import threading
import warnings

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

# Each expression gets fresh tensors: g and gi on the GPU, c and ci on the CPU.
EXPRESSIONS = """
g
c
g.cpu()
g.to("cpu")
c.to("cuda")
c.to(0)
c.to(device="cuda:0", dtype=torch.float64)
c.to(g)
g.to(c)
g.to(torch.int64)
g.double()
c.type_as(g)
g.type_as(c)
c.type(torch.cuda.LongTensor)
c.type("torch.cuda.FloatTensor")
g.type(torch.FloatTensor)
g.type(torch.int32)
g.type()
c.type()
c.type(g.type())
isinstance(g, torch.cuda.FloatTensor), isinstance(c, torch.cuda.FloatTensor)
g.is_cuda, c.is_cuda, g.get_device(), c.get_device(), str(g.device)
g.cuda() is g, c.cpu() is c, g.to("cuda") is g
c.cuda(non_blocking=True)
c.cuda(7)
c.pin_memory().cuda()
g.pin_memory()
"cuda:0" in repr(g), "cuda" in repr(c)
g + c
c + g
g + torch.tensor(1.0)
c + g.sum()
c.add_(g.sum())
g * 2
g @ c
g == c
torch.cat([g, c])
torch.stack([g, g])
torch.stack([g.sum(), c.sum()])
torch.where(g > 0, g, c)
torch.cdist(g, c)
torch.einsum("ij,jk", g, c)
torch.gather(g, 0, ci[None])
g.index_select(0, ci)
g.masked_fill(c > 0, 0)
g.scatter_add(0, gi[None], c)
g[ci]
g[gi]
g[c > 0]
c[gi]
c[g > 0]
c[gi[0]]
g[[0, 1]]
g.__setitem__(0, c[0]), g
c.__setitem__(0, g[0]), c
g.__setitem__(gi, c), g
g.__setitem__(ci, g.clone()), g
g.__setitem__(gi, torch.tensor(1.0)), g
g.copy_(c)
c.copy_(g)
c.view_as(g), c
c.expand_as(g), c
g.reshape_as(c)
g.numpy()
g.cpu().numpy().shape
g.__array__()
g.tolist()[0], g.sum().item(), float(g[0, 1]), bool(g.any())
g.sort()[1], g.max(0).values, g.t(), g.data, g.detach()
g.new(2), g.new_zeros(2), g.new_tensor([1]), g.new_full((2,), 3)
g.new_zeros(2, device="cpu"), c.new_ones(2, device="cuda")
g.new_tensor(c)
torch.zeros_like(g), torch.rand_like(c, device=g.device), torch.ones_like(g, device="cpu")
torch.zeros(2, device=g.device), torch.arange(3, device=0), torch.eye(2, device="cuda")
torch.tensor([1], device="cuda"), torch.tensor(g), torch.as_tensor(g)
torch.as_tensor(c, device="cuda"), c
torch.as_tensor(g, device="cpu"), g
torch.as_tensor(c.numpy(), device="cuda"), c
torch.tensor([g.sum(), g.sum()])
torch.zeros(gi[1]), torch.arange(gi[1])
torch.rand(2, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1))
torch.cuda.FloatTensor(2, 3), torch.cuda.IntTensor([1, 2]), torch.cuda.LongTensor(0)
torch.autograd.Variable(g), nn.Parameter(g), copy.deepcopy(g), pickle.loads(pickle.dumps(g))
g.to_sparse().to_dense(), torch.sparse.mm(g.to_sparse(), g)
g.half() @ g.half()
F.one_hot(gi), F.normalize(g), F.pad(g, (1, 1)), F.interpolate(g[None], 5)
F.cross_entropy(g, gi)
F.cross_entropy(g, ci)
F.cross_entropy(g, gi, weight=c[0])
nn.Linear(3, 2)(g)
nn.Linear(3, 2).cuda()(c)
nn.Linear(3, 2).to("cuda")(g)
nn.Linear(3, 2, device="cuda").cpu()(c)
nn.Conv1d(3, 2, 1)(g[None])
nn.Conv1d(3, 2, 1).cuda().half()(g[None].half())
nn.BatchNorm1d(3).cuda()(g)
nn.Embedding(3, 2).cuda()(ci)
nn.LSTM(3, 2).cuda()(g[None])[0]
nn.GRU(3, 2).cuda()(nn.utils.rnn.pack_padded_sequence(g[None], ci[:1].repeat(3) + 1))[1]
nn.MultiheadAttention(3, 1).cuda()(g, g, g, attn_mask=g > 9)[0]
nn.DataParallel(nn.Linear(3, 2))(c)
torch.distributions.Normal(g, 1).sample()
torch.cuda.is_available(), torch.cuda.current_device(), torch.cuda.synchronize()
""".strip().splitlines()


def copies_are_independent(g, c, gi, ci):
    c.cuda().mul_(2)
    g.cpu().mul_(2)
    return c.sum().item(), g.sum().item()


def gradients_cross_devices(g, c, gi, ci):
    c.requires_grad_()
    g.requires_grad_()
    (c.cuda() * g).sum().cpu().backward()
    return c.grad, g.grad, torch.autograd.grad((g * g).sum(), g)[0]


def an_optimizer_steps(g, c, gi, ci):
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout()).cuda()
    before = model[0].weight.clone()
    for optimizer in torch.optim.AdamW(model.parameters()), torch.optim.SGD(model.parameters(), 1):
        F.cross_entropy(model(g), gi).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        optimizer.step()
    return torch.equal(before, model[0].weight), model[0].weight.grad


def mixed_precision_steps(g, c, gi, ci):
    model, scaler = nn.Linear(3, 3).cuda(), torch.cuda.amp.GradScaler(init_scale=4.0)
    optimizer, before = torch.optim.SGD(model.parameters(), 0.1), model.weight.clone()
    scales = []
    for factor in 1.0, float("inf"):
        with torch.cuda.amp.autocast():
            loss = F.cross_entropy(model(g.half()), gi) * factor
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    return scales, torch.equal(before, model.weight), bool(model.weight.isfinite().all())


def a_custom_backward_uses_the_gpu(g, c, gi, ci):
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(context, gradient):
            assert gradient.is_cuda
            return gradient * torch.full((3,), 2.0).cuda() + 0 * context.saved_tensors[0]

    g.requires_grad_()
    layer = nn.Linear(3, 3).cuda()
    checkpoint(layer, Doubled.apply(g), use_reentrant=True).sum().backward()
    return g.grad, layer.weight.grad


def a_checkpoint_remembers_its_device(g, c, gi, ci):
    file = io.BytesIO()
    torch.save([g, c], file)
    places = None, "cpu", "cuda:0", torch.device("cuda"), {"cuda:0": "cpu"}, lambda data, _: data
    return [torch.load(io.BytesIO(file.getvalue()), map_location=place) for place in places]


def weights_load_across_devices(g, c, gi, ci):
    on_cpu, on_gpu = nn.Linear(3, 3), nn.Linear(3, 3).cuda()
    on_cpu.load_state_dict(on_gpu.state_dict())
    on_gpu.load_state_dict(on_cpu.state_dict())
    return on_cpu.weight, on_gpu.weight


def workers_load_batches(g, c, gi, ci):
    return [batch.cuda() for batch in DataLoader(c, 2, num_workers=1, pin_memory=True)]


def a_forked_worker_has_no_gpu(g, c, gi, ci):
    return list(DataLoader(c, 2, num_workers=1, collate_fn=lambda rows: rows[0].cuda().cpu()))


def a_thread_sees_the_gpu(g, c, gi, ci):
    results = []
    thread = threading.Thread(target=lambda: results.append(c.cuda() + g))
    thread.start()
    thread.join()
    return results


def the_default_type_is_cuda(g, c, gi, ci):
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        made = torch.zeros(1), torch.Tensor([1]), torch.tensor([1]), torch.linspace(0, 1, 2)
        stay = torch.from_numpy(c.numpy()), torch.FloatTensor([1]), torch.ones_like(c), c + 1
        return made, stay, nn.Linear(1, 1).weight
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")


def streams_and_events_work(g, c, gi, ci):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.Stream()
    start.record()
    with torch.cuda.device(0), torch.cuda.stream(stream):
        moved = c.cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(stream)
    moved.record_stream(torch.cuda.current_stream())
    end.record()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.manual_seed_all(0)
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    memory = torch.cuda.get_device_properties(0).total_memory
    return moved, start.elapsed_time(end) >= 0, memory > torch.cuda.max_memory_allocated()


def a_scripted_function_keeps_the_device(g, c, gi, ci):
    script = getattr(torch.jit, "script", lambda function: function)  # torch 2.16 has none
    return script(_plus_ones)(g)


def _plus_ones(x):
    return x + torch.ones(3, device=x.device)


PROGRAMS = (
    copies_are_independent,
    gradients_cross_devices,
    an_optimizer_steps,
    mixed_precision_steps,
    a_custom_backward_uses_the_gpu,
    a_checkpoint_remembers_its_device,
    weights_load_across_devices,
    workers_load_batches,
    a_forked_worker_has_no_gpu,
    a_thread_sees_the_gpu,
    the_default_type_is_cuda,
    streams_and_events_work,
    a_scripted_function_keeps_the_device,
)


def describe(value):
    if isinstance(value, torch.Tensor):
        return f"{value.device} {str(value.dtype)[6:]}"
    if isinstance(value, (list, tuple)):
        return "(" + ", ".join(describe(item) for item in value) + ")"
    return repr(value)


def outcome(run):
    c, ci = torch.arange(9.0).reshape(3, 3), torch.arange(3)
    try:
        return describe(run(g=c.cuda(), c=c, gi=ci.cuda(), ci=ci))
    except (RuntimeError, TypeError) as error:
        kind = "RuntimeError" if isinstance(error, RuntimeError) else "TypeError"
        return f"raises {kind}: {str(error).strip().splitlines()[0]}"


def main():
    warnings.simplefilter("ignore")
    outcomes = {}
    for text in EXPRESSIONS:
        outcomes[text] = outcome(eval(f"lambda g, c, gi, ci: ({text})", {**globals(), **MODULES}))
    for program in PROGRAMS:
        outcomes[program.__name__] = outcome(program)
    print(json.dumps(outcomes, indent=1))


# Only the expressions use these.
MODULES = {"copy": copy, "pickle": pickle}

if __name__ == "__main__":
    main()
