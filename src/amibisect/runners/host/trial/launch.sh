#!/bin/sh
# Becomes the setup script or the reproducer: JOB_FOLDER STEP WORKING_FOLDER
echo "$PPID" >"$1/$2/group"
cd "$3" || exit 126
# On EKS the SSM agent's children are exempt from the OOM killer, which a workload is not.
{ echo 0 >/proc/self/oom_score_adj; } 2>/dev/null
# shellcheck source=/dev/null # sets the user's variables, and the command as "$@"
. "$1/$2/command"
if [ "$1" = --shell ]; then # a script without a first line that names its interpreter
    shift
    set -- "$(command -v bash || echo /bin/sh)" "$@"
fi
exec "$@"
