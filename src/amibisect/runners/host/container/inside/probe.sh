#!/bin/sh
# Says what CUDA the image holds, without starting it.
echo started=yes
echo "cuda_variable=${CUDA_VERSION:-}"
nvcc --version 2>/dev/null
command -v python3 >/dev/null || exit 0
echo python3=yes
python3 -B - 2>/dev/null <<'PYTHON'
import importlib.util, os, runpy
folder = os.path.dirname(importlib.util.find_spec("torch").origin)
build = runpy.run_path(os.path.join(folder, "version.py"))
print("torch={}\ntorch_cuda={}".format(build["__version__"], build["cuda"] or ""))
PYTHON
exit 0
