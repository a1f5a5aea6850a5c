#!/bin/sh
# Takes back what one run did to a machine's container runtime. Names what stays, in out/left.
# shellcheck disable=SC1091,SC2034,SC2154 # engine.sh shares these variables
set -u
job=$PWD out=$PWD/out
. container/engine.sh

left() { echo "$1" >>"$out/left"; }

# A trial that was cancelled has not handed its files back.
reclaim_abandoned_files() {
    work=$AMIBISECT_HOME/runs/$JOB_RUN AMIBISECT_CACHE=$state
    [ -e "$work/busy" ] && CONTAINER_IMAGE=$(cat "$state/image") && reclaim_files
}

restore_configuration() {
    for file in $containerd_files; do
        if [ -e "$state/configuration/$file" ]; then
            cp -p "$state/configuration/$file" "$root/etc/containerd/$file"
        else
            rm -f "$root/etc/containerd/$file"
        fi || left "/etc/containerd/$file could not be put back."
    done
}

stop_engine() {
    if [ "$engine" = ctr ]; then set -- tasks ls --quiet; else set -- ps --quiet; fi
    if [ -n "$engine" ] && [ -n "$(timeout 20 "$engine" "$@")" ]; then
        left "$unit was started for this run, and still runs: other containers now use it."
    else
        timeout 90 systemctl stop "$unit" || left "$unit could not be stopped again."
    fi
}

[ -d "$state" ] || exit 0
if [ -n "$engine" ]; then
    remove_container || left "The container $CONTAINER_NAME could not be removed."
    reclaim_abandoned_files
    remove_images | while read -r image; do left "The image $image could not be removed."; done
fi
rm -f "$cdi_spec"
[ ! -d "$state/configuration" ] || restore_configuration
if [ -e "$state/started" ]; then read -r unit <"$state/started" && stop_engine; fi
rm -rf "$state"
rmdir "${state%/*}" 2>/dev/null
exit 0
