#!/bin/sh
# Passes if the driver reports NVLinks, and none of them is down.
set -eu
links=$(nvidia-smi nvlink --status)
printf '%s\n' "$links"
case $links in
*[Ii]n[Aa]ctive*) echo "FAIL: an NVLink is inactive" ;;
*GB/s*) exit 0 ;;
*) echo "FAIL: no NVLink is reported" ;;
esac
exit 1
