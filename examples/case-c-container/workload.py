"""Profiles a little GPU work with torch. Writes trace.json only if the GPU's side was recorded."""

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

matrix = torch.ones(1024, 1024, device="cuda")
with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
    matrix.mm(matrix)
    torch.cuda.synchronize()

if any(event.device_type == DeviceType.CUDA for event in profiler.events()):
    profiler.export_chrome_trace("trace.json")
