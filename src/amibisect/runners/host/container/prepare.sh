#!/bin/sh
# Gets a container runtime going, pulls CONTAINER_IMAGE if there is one, and tries it without GPUs.
# It only records what happened, in out/; the controller judges.
# shellcheck disable=SC1091,SC2034,SC2154 # the files below share variables
set -u
job=$PWD out=$PWD/out
. container/engine.sh
. container/pull.sh
. trial/secrets.sh

record() { echo "$1=$2" >>"$out/record"; }
has() { command -v "$1" >/dev/null; }

find_engine() {
    for engine in docker nerdctl ctr; do
        if [ "$engine" = ctr ]; then question=version; else question=info; fi
        has "$engine" && timeout 20 "$engine" "$question" >/dev/null && return
    done
    return 1
}

# On a node nodeadm makes NVIDIA's runtime the default. Without a cluster it never gets that far.
add_nvidia_runtime() {
    [ -e "$root/etc/eks/release" ] && has nvidia-ctk && [ ! -e "$state/configuration" ] || return 0
    case $(cat "$root/etc/containerd/config.toml" 2>/dev/null) in *nvidia*) return ;; esac
    mkdir -p "$state/draft/conf.d"
    for file in $containerd_files; do
        [ ! -e "$root/etc/containerd/$file" ] ||
            cp -p "$root/etc/containerd/$file" "$state/draft/$file" || return
    done
    mv "$state/draft" "$state/configuration" &&
        timeout 20 nvidia-ctk runtime configure --runtime=containerd --set-as-default \
            --config="$root/etc/containerd/config.toml"
}

start_engine() {
    if has dockerd; then
        unit=docker
    elif has nerdctl || has ctr; then
        unit=containerd
    else
        record problem absent
        return 1
    fi
    record unit "$unit"
    if timeout 20 systemctl is-active --quiet "$unit"; then
        record problem silent
    elif [ -z "$CONTAINER_MAY_START" ]; then
        record problem stopped
    else
        [ "$unit" = docker ] || add_nvidia_runtime
        echo "$unit" >"$state/started"
        timeout 90 systemctl start "$unit" && find_engine && return
        timeout 10 journalctl -q --no-pager -n 20 -u "$unit"
        record problem unstartable
    fi
    return 1
}

describe_engine() {
    record engine "$engine"
    timeout 20 "$engine" --version >"$out/client"
    [ "$engine" = docker ] || timeout 20 containerd --version >"$out/daemon" 2>/dev/null
    [ ! -e "$state/started" ] || record started yes
    [ ! -e "$root/proc/driver/nvidia" ] || record driver yes
    for tool in nvidia-container-runtime nvidia-container-cli nvidia-ctk; do
        record "$tool" "$(command -v "$tool")"
    done
}

mkdir -p "$state" || exit
find_engine || start_engine || exit 0
echo "$engine" >"$state/engine"
describe_engine
[ -n "$CONTAINER_IMAGE" ] || exit 0

remove_container # of a trial that was abandoned
if ! describe_image >"$out/image" 2>/dev/null; then
    pull_image || exit 0
    echo "$CONTAINER_IMAGE" >>"$state/pulled"
    describe_image >"$out/image"
fi
echo "$CONTAINER_IMAGE" >"$state/image"
run_briefly 90 without-gpus probe.sh >"$out/probe"
cat "$out/probe"
