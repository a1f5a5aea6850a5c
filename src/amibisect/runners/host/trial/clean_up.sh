#!/bin/sh
# Ends what the trials of one run left running, and removes their folders: RUN
# shellcheck disable=SC1091
set -u
. trial/processes.sh
end_processes "$AMIBISECT_HOME/runs/$1/" 0 none ''
remove_tree "$AMIBISECT_HOME/runs/$1"
