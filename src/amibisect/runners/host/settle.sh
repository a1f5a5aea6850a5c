#!/bin/sh
# Usage: settle.sh MAX_SECONDS
# Waits for the scripts in the user data, the GPU driver and the NVLink fabric, and changes nothing.
# Always exits 0, and prints:
#   state=        ready, no-gpu, failed (waiting would not help) or timeout
#   waited=       whole seconds
#   waiting_for=  what it last found unready: a unit, driver, fabric or nvidia-smi. Empty if nothing
#   ready=        seconds from the kernel's start until all was up. Only with state=ready

max=${1%.*}
root=${AMIBISECT_ROOT:-}
limit=${AMIBISECT_PROBE_SECONDS:-20}
export LC_ALL=C

waited=0
waiting_for=
has_gpu=
has_switch=

report() {
    printf 'state=%s\nwaited=%s\nwaiting_for=%s\n' "$1" "$waited" "$waiting_for"
}

driver_loaded() {
    [ -e "$root/proc/driver/nvidia/version" ]
}

find_devices() {
    for device in "$root"/sys/bus/pci/devices/*; do
        read -r vendor <"$device/vendor" || continue
        read -r class <"$device/class"
        case $vendor:$class in
        0x10de:0x030[02]*) has_gpu=yes ;;
        0x10de:0x0680*) has_switch=yes ;;
        esac
    done 2>/dev/null
}

note_unit() {
    # A unit that keeps failing and restarting counts as activating for ever.
    if [ "$sub_state" = auto-restart ]; then
        return
    elif [ "$active_state" = activating ] || [ "${job:-0}" != 0 ]; then
        if [ "$unit" = cloud-final.service ]; then booting=yes; else starting=$unit; fi
    elif [ "$unit:$active_state" = nvidia-fabricmanager.service:failed ]; then
        manager_failed=yes
    elif [ "$unit" != cloud-final.service ] && [ "${since:-0}" -gt "$units_up" ]; then
        units_up=$since
    fi
}

read_units() {
    starting='' booting='' manager_failed='' units_up=0
    unit='' active_state='' sub_state='' job='' since=''
    command -v systemctl >/dev/null || return
    units=$(timeout -k 1 "$limit" systemctl show --no-pager \
        --property=Id,ActiveState,SubState,Job,ActiveEnterTimestampMonotonic \
        nvidia-kmod-load.service nvidia-persistenced.service nvidia-fabricmanager.service \
        cloud-final.service '*nvidia*.service' 2>/dev/null </dev/null)
    while IFS='=' read -r key value; do
        case $key in
        Id) unit=$value ;;
        ActiveState) active_state=$value ;;
        SubState) sub_state=$value ;;
        Job) job=$value ;;
        ActiveEnterTimestampMonotonic) since=$value ;;
        '')
            note_unit
            unit='' active_state='' sub_state='' job='' since=''
            ;;
        esac
    done <<END
$units

END
}

# Prints one of: ready, pending, failed, silent.
fabric_verdict() {
    verdict=ready in_fabric='' state=''
    while read -r key _ value; do
        case $key:$in_fabric in
        Fabric:*) [ -z "$value" ] && in_fabric=yes ;;
        State:yes) state=$value ;;
        Status:yes)
            in_fabric=
            case $state:$value in
            'Not Started':* | 'In Progress':*) verdict=pending ;;
            Completed:Success) ;;
            Completed:*) [ $verdict = pending ] || verdict=failed ;;
            esac
            ;;
        exit:*) case $value in 124 | 137) verdict=silent ;; esac ;;
        esac
    done
    echo $verdict
}

# A nvidia-smi that cannot be killed keeps its pipe open, so its reader has a limit too.
ask_fabric() {
    {
        timeout -k 1 "$limit" nvidia-smi -q </dev/null
        printf '\nexit : %s\n' $?
    } 2>/dev/null | timeout $((limit + 2)) cat | fabric_verdict
}

# Sets `unready`, and `hopeless` if nothing that could change that is under way.
poll() {
    unready='' hopeless=''
    read_units
    if [ -n "$starting" ]; then
        unready=$starting
    elif ! driver_loaded; then
        unready=driver
        [ -n "$booting" ] || hopeless=yes
    elif command -v nvidia-smi >/dev/null; then
        case $(ask_fabric) in
        silent) unready=nvidia-smi hopeless=yes ;;
        failed) unready=fabric hopeless=yes ;;
        pending)
            unready=fabric
            # Without a switch of its own, the host's fabric is managed from elsewhere.
            [ -n "$has_switch" ] && [ -n "$manager_failed" ] && [ -z "$booting" ] && hopeless=yes
            ;;
        esac
    fi
}

report_ready() {
    report ready
    # If all was up before the first look, the units know better than the clock when that was.
    if [ -z "$waiting_for" ] && [ "$units_up" -gt 0 ]; then
        echo "ready=$((units_up / 1000000))"
    elif read -r uptime _ <"$root/proc/uptime"; then
        echo "ready=${uptime%.*}"
    fi 2>/dev/null
}

# SSM and sshd answer while cloud-init is still running the user's scripts.
await_user_data() {
    for script in "$root"/var/lib/cloud/instance/scripts/*; do
        [ -f "$script" ] || continue
        while read_units; [ -n "$booting" ] && [ "$waited" -lt "$max" ] && [ "$polls" -lt "$max" ]; do
            sleep 1
            polls=$((polls + 1))
            waited=$(($(date +%s) - started))
        done
        return
    done
}

started=$(date +%s)
polls=0
await_user_data
find_devices
if [ -z "$has_gpu" ] && ! driver_loaded; then
    report no-gpu
    exit 0
fi

while :; do
    poll
    [ -z "$unready$waiting_for" ] || waited=$(($(date +%s) - started))
    if [ -z "$unready" ]; then
        report_ready
        exit 0
    fi
    waiting_for=$unready
    polls=$((polls + 1))
    if [ -n "$hopeless" ]; then
        report failed
        exit 0
    # Polls are counted too, because the clock can be set back early in a boot.
    elif [ "$waited" -ge "$max" ] || [ "$polls" -gt "$max" ]; then
        report timeout
        exit 0
    fi
    sleep 1
done
