#!/bin/sh
units=$AMIBISECT_ROOT/sandbox/output/units
case $1 in
show) cat "$units" ;;
is-active)
    for unit; do :; done
    state=$(sed -n "/^Id=${unit%.service}\\.service\$/,/^\$/s/^ActiveState=//p" "$units")
    echo "${state:-inactive}"
    [ "$state" = active ] || exit 3
    ;;
reboot | poweroff) exec "$1" ;;
*) echo "systemctl $*" >>"$AMIBISECT_ROOT/sandbox/calls" ;;
esac
