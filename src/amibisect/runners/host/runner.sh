#!/bin/sh
# Runs one job, detached, in the job's folder, and packs what it leaves in out/.
# Arguments: the blobs to unpack first. Descriptor 3 stays open for as long as the job is alive.
set -u

run() {
    for blob in "$@"; do
        tar -xzmof "$AMIBISECT_HOME/blobs/$blob" || return
    done
    # shellcheck source=/dev/null # sets the job's variables, then its limit and command as "$@"
    . ./job.env
    timeout -k 10 "$@"
}

mkdir out
(run "$@") >log 2>&1 3>&-
echo $? >out/.status
tail -c 65536 log >out/.log
tar -czf packed --hard-dereference -C out . || [ $? -eq 1 ] || exit # 1: a file was still growing
sum=$(sha256sum <packed) && echo "${sum%% *}" >digest || exit
sync packed digest
mv packed result
exec 3>&-
rm -rf out inputs
