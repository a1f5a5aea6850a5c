#!/bin/sh
# One step in changing a host's packages: survey, offer, change, activate, confirm or forget.
# It acts and records, in out/; the controller decides. What it keeps between steps, in $state:
#   original/  the host as first seen         touched  every package that a step has changed
#   prepared/  the host as last confirmed     pending  those changed since the last confirmation
#   target     what that was confirmed for    before   the packages before an unfinished change
# shellcheck disable=SC1091,SC2034,SC2154 # the files below share these variables
set -u
root=${AMIBISECT_ROOT:-}
state=$AMIBISECT_HOME/packages
started=$(date +%s)
export LC_ALL=C
if [ -s "$root/var/lib/dpkg/status" ]; then . packages/apt.sh; else . packages/dnf.sh; fi
. packages/boot.sh

refuse() {
    echo "$1" | tee out/refusal
    exit 1
}

note_changes() {
    [ -f "$state/before" ] || return 0
    list_installed | sort | comm -3 "$state/before" - | while read -r name _; do
        echo "$name"
    done | tee -a "$state/touched" >>"$state/pending"
    rm "$state/before"
}

look() {
    note_changes
    sh collect.sh out/now
}

keep_as() {
    rm -rf "${state:?}/$1" "$state/draft"
    cp -R out/now "$state/draft" && mv "$state/draft" "$state/$1"
}

# survey TARGET [fresh]
survey() {
    if [ $# -gt 1 ]; then
        rm -f "$state/target"
        # With nothing of ours to undo, an earlier run's record could only be out of date.
        [ -e "$state/touched" ] || rm -rf "$state/original"
    fi
    if [ -f "$state/target" ] && [ "$(cat "$state/target")" = "$1" ]; then
        cp -R "$state/prepared" out/now && : >out/repeat
    else
        # Some images install their driver's packages during the first boot.
        if [ ! -d "$state/original" ]; then
            if [ -n "${NO_SETTLE:-}" ]; then await_module; else sh settle.sh "$SETTLE_SECONDS"; fi
        fi
        look
    fi
    if [ ! -d "$state/original" ]; then
        remember_marks
        remember_default_kernel
        keep_as original
    fi
    cp -R "$state/original" out/original
}

# Lists the repositories' builds of the packages named in `wanted`, for every release.
offer() {
    need_root
    while IFS= read -r release; do
        list_available "$release" </dev/null
    done <releases >out/offered
}

# Installs the "NAME VERSION [ARCH]" lines of `install` and removes those of `remove`, from the
# first release that has them all.
change() {
    need_root
    if [ -n "$CHANGES_MODULE" ] && [ -e "$root/opt/nvidia/current" ]; then
        refuse "this image mounts its driver from /opt/nvidia, where no package can replace it"
    fi
    release=$(head -n 1 releases)
    [ ! -s install ] || find_release || return
    rm -f "$state/target"
    : >>"$state/touched"
    list_installed | sort >"$state/draft-list" && mv "$state/draft-list" "$state/before" || return
    [ -z "$UNINSTALL_RUNFILE" ] || nvidia-uninstall --silent || return
    [ -z "$CHANGES_MODULE" ] || drop_archived_module
    transact "$release" </dev/null
    status=$?
    look
    return $status
}

find_release() {
    cut -d ' ' -f 1 install >wanted
    cut -d ' ' -f 1,2 install | sort -u >builds
    : >seen
    while IFS= read -r release; do
        list_available "$release" </dev/null | sort -u >listed
        [ -n "$(comm -23 builds listed)" ] || return 0
        cat listed >>seen
    done <releases
    sort -u seen | comm -23 builds - | tee out/unavailable
    [ -s out/unavailable ] || refuse "no one release of the repositories has all these versions"
    return 1
}

need_root() {
    [ -w "$root/etc" ] || refuse "changing packages needs root, or sudo without a password"
    command -v "$package_tool" >/dev/null || refuse "the host has neither dnf nor apt"
}

# Waiting for the fabric is left to the trial, which times it.
await_module() {
    give_up=$((started + SETTLE_SECONDS))
    while [ ! -e "$root/proc/driver/nvidia/version" ] && [ "$(date +%s)" -lt $give_up ]; do
        case $(sh settle.sh 3) in *state=timeout*) ;; *) return ;; esac
    done
}

# confirm TARGET [settled]
confirm() {
    if [ $# -gt 1 ]; then sh settle.sh "$SETTLE_SECONDS"; else await_module; fi
    look
    rm -f "$state/pending" "$state/target"
    keep_as prepared && echo "$1" >"$state/target"
}

forget() {
    [ ! -e "$state/touched" ] || restore_default_kernel || return
    rm -rf "$state"
}

# A cancelled trial's transaction may still be running.
(umask 077 && mkdir -p "$state") && exec 9<"$state" || exit
! command -v flock >/dev/null || flock 9

operation=$1
shift
case $operation in
survey) survey "$@" ;;
offer) offer ;;
change) change ;;
activate) activate ;;
confirm) confirm "$@" ;;
forget) forget ;;
esac 9<&-
status=$?
for ledger in touched pending; do
    [ ! -f "$state/$ledger" ] || sort -u "$state/$ledger" >"out/$ledger"
done
echo $(($(date +%s) - started)) >out/seconds
exit $status
