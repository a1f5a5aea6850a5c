# shellcheck shell=sh
# A container is its daemon's child, so it outlives the reproducer that started it. It is removed
# only from a host that this run launched: on any other, a new container may be someone else's.

# Prints TOOL:ID for each container. Fails if a daemon does not answer.
list_containers() {
    [ -n "$JOB_OWN_HOST" ] || return 0
    for pair in docker:docker.sock nerdctl:containerd/containerd.sock; do
        tool=${pair%:*}
        [ -e "${AMIBISECT_ROOT:-}/run/${pair#*:}" ] || continue
        command -v "$tool" >/dev/null || continue
        ids=$(timeout 10 "$tool" ps -aq) || return
        for id in $ids; do printf '%s ' "$tool:$id"; done
    done
}

note_containers() { earlier_containers=$(list_containers) || earlier_containers=unknown; }

remove_new_containers() {
    [ "$earlier_containers" != unknown ] || return 0
    for container in $(list_containers); do
        case " $earlier_containers" in
        *" $container "*) ;;
        *) timeout 30 "${container%:*}" rm -f "${container#*:}" ;;
        esac
    done
}
