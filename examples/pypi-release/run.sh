#!/bin/sh
# Bisects releases of `packaging` over SSH, to a throwaway sshd on this machine's loopback.
# Arguments go to `amibisect run`. With WHEELS=FOLDER, pip installs from there alone.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
sshd=$(PATH=$PATH:/usr/sbin:/sbin command -v sshd) || {
    echo "This example needs OpenSSH's sshd." >&2
    exit 2
}
folder=$(mktemp -d)
server=''
trap '[ -z "$server" ] || kill "$server"; rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM HUP

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
ssh-keygen -q -t ed25519 -N '' -f "$folder/host_key"
ssh-keygen -q -t ed25519 -N '' -f "$folder/key"
echo "[127.0.0.1]:$port $(cat "$folder/host_key.pub")" >"$folder/known_hosts"
# Logins get this shell's PATH, so they find the same python3 and pip.
cat >"$folder/sshd_config" <<CONFIG
ListenAddress 127.0.0.1:$port
HostKey "$folder/host_key"
AuthorizedKeysFile "$folder/key.pub"
AuthenticationMethods publickey
SetEnv "PATH=$PATH" "HOME=$HOME" "AMIBISECT_ROOT=${AMIBISECT_ROOT:-}"
PidFile none
StrictModes no
UsePAM no
CONFIG
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd # as root, sshd does not start without it
: >"$folder/log"
"$sshd" -D -f "$folder/sshd_config" -E "$folder/log" &
server=$!
until grep -q 'Server listening' "$folder/log"; do
    kill -0 "$server" 2>/dev/null || { server='' && cat "$folder/log" >&2 && exit 4; }
    sleep 0.1
done

[ -z "${WHEELS:-}" ] ||
    set -- --env PIP_NO_INDEX=1 --env "PIP_FIND_LINKS=$(cd "$WHEELS" && pwd)" "$@"
amibisect run --host "$(id -un)@127.0.0.1:$port" \
    --ssh-key "$folder/key" --ssh-known-hosts "$folder/known_hosts" \
    --over "PACKAGING_VERSION=$(paste -sd , "$here/releases.txt")" \
    --setup "$here/setup.sh" --script "$here/repro.py" --fail-pattern 'InvalidVersion: ' "$@"
