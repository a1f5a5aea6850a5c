#!/bin/sh
# The container's first process: WORKING_FOLDER. It needs nothing of the image but sh.
# shellcheck disable=SC1091
_amibisect_here=${0%/*}
cd "$1" && : >"$_amibisect_here/started" || exit

# A child, because the first process of a container ignores the signals that it sends itself.
(
    trap 'exit 126' EXIT
    _amibisect_shell=$(command -v bash || echo /bin/sh)
    . "$_amibisect_here/secrets"
    . "$_amibisect_here/command"
    if [ "$1" = --shell ]; then
        shift
        set -- "$_amibisect_shell" "$@"
    fi
    trap - EXIT
    exec "$@"
)
set -- $?
echo "$1" >"$_amibisect_here/code"
exit "$1"
