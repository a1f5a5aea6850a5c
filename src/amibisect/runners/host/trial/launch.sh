#!/bin/sh
# Becomes the setup script or the reproducer: JOB_FOLDER STEP WORKING_FOLDER
# A failure up to the last line, such as a read-only variable, is not the reproducer's own.
trap 'exit 126' EXIT
echo "$PPID" >"$1/$2/group"
cd "$3" || exit
# On EKS the SSM agent's children are exempt from the OOM killer, which a workload is not.
{ echo 0 >/proc/self/oom_score_adj; } 2>/dev/null
_amibisect_shell=$(command -v bash || echo /bin/sh)
for _amibisect_pair in $JOB_SECRETS; do
    _amibisect_name=${_amibisect_pair%%=*}
    eval "export $_amibisect_name=\"\$AMIBISECT_SECRET_$_amibisect_name\"" || exit
    unset "AMIBISECT_SECRET_$_amibisect_name"
done
# shellcheck source=/dev/null # sets the user's variables, and the command as "$@"
. "$1/$2/command"
if [ "$1" = --shell ]; then # a script without a first line that names its interpreter
    shift
    set -- "$_amibisect_shell" "$@"
fi
trap - EXIT
# The shell's own message would open with the path of this file.
if [ "${1#*/}" = "$1" ] && ! command -v "$1" >/dev/null; then
    printf '%s: not found in PATH, which is %s\n' "$1" "${PATH:-}" >&2
    exit 127
fi
exec "$@"
