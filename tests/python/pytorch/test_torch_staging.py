"""Staging, on a simulated GPU."""

import torch
import torch.distributed as dist
from forked_ranks import in_group, same
from simulated_gpu import Gpu, Stream
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from gradwire.torch import Decentralized, compress_gradients


@in_group(2)
def test_the_backend_waits_for_the_callers_stream(rank):
    gpu = Gpu()

    def produced(value, count=2):
        return gpu.produce(gpu.adopt(torch.empty(count)), value)

    with gpu.on_stream(Stream()):
        x = produced(rank + 1)
        works = [dist.all_reduce(x, async_op=True) for _ in range(2)]
        later = produced(9)
        works[-1].wait()
        same(x, [6, 6])
        same(later, [-1, -1])

        # An earlier kernel that writes the output must not land on top of the result.
        whole = produced(9, 4)
        dist.all_gather_single(whole, torch.full((2,), float(rank)))
        y = produced(rank + 5)
        dist.send(y, 0) if rank == 1 else dist.recv(y, 1)
        gpu.current_stream().synchronize()
        same(whole, [0, 0, 1, 1])
        same(y, [6, 6])


@in_group(2)
def test_the_hook_stages_its_buckets(rank):
    module = nn.Linear(4, 1, bias=False)
    model = DistributedDataParallel(module)
    register = model.register_comm_hook

    def register_on_gpu(state, hook):
        def produce_first(state, bucket):
            gpu.produce(gpu.adopt(bucket.buffer()), value)
            return hook(state, bucket)

        register(state, produce_first)

    model.register_comm_hook = register_on_gpu
    compress_gradients(model, "bf16")
    gpu = Gpu()
    for own, mean in ((2.0 * rank, 1), (torch.inf if rank else 0, torch.nan)):
        value = own
        model(torch.ones(4)).backward()
        same(module.weight.grad, [[mean] * 4])


@in_group(2)
def test_the_wrapper_stages_its_parameters(rank):
    gpu = Gpu()
    for overlap in (True, False):
        module = nn.Linear(2, 1)
        for parameter in module.parameters():
            gpu.produce(gpu.adopt(parameter), rank + 1)
        with Decentralized(module, overlap=overlap) as model:
            assert module.weight.is_cuda
            same(module.weight.detach(), [[1, 1]])
            gpu.produce(module.weight, 4 * rank)
            same(model.mean_state_dict()["weight"], [[2, 2]])
            gpu.produce(module.weight, 6 * rank)
            model.step()
        same(module.weight.detach(), [[3, 3]])
