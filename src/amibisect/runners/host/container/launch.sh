#!/bin/sh
# Stands in for trial/launch.sh, with the same arguments: JOB_FOLDER STEP WORKING_FOLDER
# shellcheck disable=SC1091,SC2034,SC2154 # engine.sh shares these variables
job=$1 work=$3
echo "$PPID" >"$job/$2/group"
. "$job/container/engine.sh"

print_secrets() {
    for pair in $JOB_SECRETS; do
        eval "rest=\$AMIBISECT_SECRET_${pair%%=*}"
        printf "export %s='" "${pair%%=*}"
        while [ "${rest#*\'}" != "$rest" ]; do
            printf "%s'\\\\''" "${rest%%\'*}"
            rest=${rest#*\'}
        done
        printf "%s'\\n" "$rest"
    done
}

# Through a pipe, they are on no command line, and not in the runtime's record of the container.
print_secrets >"$inside/secrets" &
run_container 0 with-gpus start.sh
code=$?
# The engine's exit code may be its own. The one that was written inside is the reproducer's.
[ ! -s "$inside/code" ] || read -r code <"$inside/code"
exit "$code"
