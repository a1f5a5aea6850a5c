#!/bin/sh
# Stands in for docker, nerdctl or ctr, by the name that it is given.
# A container is a detached process with the host's programs and the image's variables. Every image
# exists, unless sandbox/registry/IMAGE says otherwise in one of these files:
#   refusal   what a pull prints        login   the USER:PASSWORD that it needs
#   env       NAME=VALUE lines
# With sandbox/injection-error, a container that asks for GPUs prints it and does not start.
tool=${0##*/} box=$AMIBISECT_ROOT/sandbox
images=$box/images containers=$box/containers
[ -d "$containers" ] || mkdir -p "$images" "$containers"
echo "$tool $*" >>"$box/engine-calls"
for last; do :; done
if [ "$tool" = docker ]; then unit=docker failure=125; else unit=containerd failure=1; fi
version=2.1.6
[ ! -e "$box/engine-version" ] || read -r version <"$box/engine-version"

refuse() { echo "$tool: $2" >&2 && exit "$1"; }
stored() { echo "$images/$(echo "$1" | tr / _)"; }
digest() { echo "sha256:$(echo "$1" | sha256sum | cut -c -64)"; }

pull() {
    [ ! -e "$box/registry/$1/refusal" ] || refuse 1 "$(cat "$box/registry/$1/refusal")"
    [ ! -e "$box/registry/$1/login" ] || cmp -s "$box/registry/$1/login" "${DOCKER_CONFIG:-}/config.json" ||
        refuse 1 "pull access denied for $1: 401 Unauthorized"
    echo "$1" >"$(stored "$1")"
}

remove() {
    [ -d "$containers/$1" ] || refuse 1 "no such container: $1"
    [ -e "$containers/$1/code" ] || [ ! -s "$containers/$1/group" ] || kill -s KILL -- "-$(cat "$containers/$1/group")"
    rm -rf "${containers:?}/$1"
}

read_options() {
    mounted='' variables='' gpus='' name='' entrypoint='' taken=0
    while [ "${1#-}" != "$1" ]; do
        case $1 in
        --volume | --mount | --name | --pull | --entrypoint | --log-driver)
            option=$1=$2 taken=$((taken + 1))
            shift
            ;;
        *) option=$1 ;;
        esac
        value=${option#*=} taken=$((taken + 1))
        shift
        case $tool:$option in
        ctr:--mount=*options=*=*) refuse 1 'invalid mount specification: expected key=val' ;;
        ctr:--mount=*) value=${value#*dst=} && mounted="$mounted<${value%%,*}>" ;;
        ctr:--runc-binary=*) gpus=runtime ;;
        ctr:--net-host | ctr:--runc-systemd-cgroup | ctr:--cgroup=*) ;;
        *:--env=*) variables="$variables $value" ;;
        *:--env-file=*) variables="$(cat "$value") $variables" ;;
        *:--cap-add=* | *:--user=* | docker:--log-driver=none) ;;
        ctr:*) refuse 1 "flag provided but not defined: $option" ;;
        *:--volume=*) mounted="$mounted<${value#*:}>" ;;
        *:--name=*) name=$value ;;
        *:--entrypoint=*) entrypoint=$value ;;
        *:--runtime=/*) gpus=runtime ;;
        *:--gpus=*) case $tool-$version in nerdctl-2.[3-9].*) gpus=cdi ;; *) gpus=hook ;; esac ;;
        *:--device=nvidia.com/*) gpus=cdi ;;
        *:--pull=* | *:--network=* | *:--shm-size=* | *:--ipc=* | *:--ulimit=*) ;;
        *) refuse $failure "unknown flag: $option" ;;
        esac
    done
}

run() {
    read_options "$@"
    shift "$taken"
    image=$1
    shift
    if [ "$tool" = ctr ]; then name=$1 && shift; else set -- "$entrypoint" "$@"; fi
    [ -e "$(stored "$image")" ] || refuse $failure "no such image: $image"
    mkdir "$containers/$name" 2>/dev/null || refuse $failure "the name $name is already in use"
    case $mounted in *"<${2%/*}>"*) ;; *) refuse 127 "cannot open $2" ;; esac
    case $3:$mounted in /:* | *"<$3"[/\>]*) ;; *) refuse 2 "cannot enter $3" ;; esac
    [ "$gpus" != cdi ] || nvidia-ctk cdi list 2>&1 | grep -q gpu= ||
        refuse $failure 'CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all'
    [ -z "$gpus" ] || [ ! -e "$box/injection-error" ] || refuse $failure "$(cat "$box/injection-error")"

    here=$containers/$name
    mkfifo "$here/output"
    # shellcheck disable=SC2016,SC2046,SC2086 # for the inner shell; variables are split into words
    (env -i $(env | grep -E '^(PATH|AMIBISECT_ROOT|AMIBISECT_SANDBOX_[A-Z]*)=') SIMULATED_GPUS=$gpus \
        $(cat "$box/registry/$image/env" 2>/dev/null) $variables setsid \
        sh -c 'echo $$ >"$0/group"; "$@"; echo $? >"$0/code"' "$here" "$@" >"$here/output" 2>&1 9<&- &)
    cat "$here/output"
    exit "$(cat "$here/code" 2>/dev/null || echo 137)"
}

[ "$1" != --version ] || { echo "$tool version $version" && exit; }
systemctl is-active --quiet $unit || refuse 1 "cannot connect to $unit. Is it running?"
case $tool:$1:${2:-} in
*:run:*) shift && run "$@" ;;
ctr:images:pull) pull "$last" ;;
ctr:images:ls) cat "$images"/* 2>/dev/null | while read -r each; do echo "$each index $(digest "$each") 9GiB"; done ;;
ctr:images:rm) rm "$(stored "$last")" ;;
ctr:tasks:delete) remove "$last" ;;
ctr:tasks:ls) ls "$containers" ;;
ctr:version: | ctr:containers:delete) ;;
ctr:*) refuse 3 "No help topic for '$1'" ;;
*:pull:*) pull "$last" ;;
*:login:*) echo "$3:$(cat)" >"$DOCKER_CONFIG/config.json" ;;
*:image:inspect)
    [ -e "$(stored "$last")" ] || refuse 1 "no such image: $last"
    echo "[{\"Id\": \"$(digest "id of $last")\", \"RepoDigests\": [\"${last%:*}@$(digest "$last")\"]}]"
    ;;
*:rmi:*) rm "$(stored "$last")" ;;
*:rm:*) remove "$last" ;;
*:ps:*) ls "$containers" ;;
*:info:) ;;
*) refuse 1 "unknown command: $1" ;;
esac
