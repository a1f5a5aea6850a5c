"""Does what a vLLM worker does first, on every GPU, and needs no model."""

import torch

# device_count() alone proves nothing: it may ask NVML, which answers during Error 802.
torch.cuda.init()
for index in range(torch.cuda.device_count()):
    torch.cuda.set_device(index)
    total = torch.ones(1000, device="cuda").sum().item()
    if total != 1000:
        raise SystemExit(f"GPU {index} summed 1000 ones to {total}")
    print(f"GPU {index} works")
