#!/bin/sh
# Gives a working folder and the cache beside it to whoever owns this script: WORKING_FOLDER
owner=$(stat -c %u:%g "$0") || exit
chown -hR "$owner" "$1"
[ ! -d "${1%/*}/cache" ] || chown -hR "$owner" "${1%/*}/cache"
