#!/bin/sh
# PROFILERS=both runs the torch profiler under nsys, as in the report. PROFILERS=torch runs it alone.
set -eu
case ${PROFILERS:-both} in
both) exec nsys profile --output timeline --force-overwrite true --trace cuda,nvtx python3 workload.py ;;
torch) exec python3 workload.py ;;
*) echo "PROFILERS is $PROFILERS, and must be both or torch" >&2 && exit 126 ;;
esac
