#!/bin/sh
# A compatibility library in the image can make the driver's CUDA differ from the host's.
echo started=yes
nvidia-smi -q 2>/dev/null
