"""A script for torchrun that knows nothing of ringrun. It fits a line with DDP."""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

has_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
dist.init_process_group("nccl" if has_gpu else "gloo")
torch.manual_seed(dist.get_rank())

line = torch.nn.Linear(1, 1).to(device)
model = DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(40):
    x = torch.randn(64, 1, device=device)
    optimizer.zero_grad()
    (model(x) - (3 * x + 1)).square().mean().backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"{dist.get_world_size()} ranks: y = {line.weight.item():.1f} x + {line.bias.item():.1f}")
dist.destroy_process_group()
