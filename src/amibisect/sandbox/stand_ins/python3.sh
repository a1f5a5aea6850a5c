#!/bin/sh
# The real Python, except that the built-in checks, which need a GPU, are only acted out.
for script; do
    case $script in -*) ;; *) break ;; esac
done
case ${script:-} in
*.amibisect-check/*.py)
    check=${script##*/}
    failure=$AMIBISECT_ROOT/sandbox/failing-checks/${check%.py}
    [ ! -f "$failure" ] || { cat "$failure"; exit 1; }
    echo "${check%.py}: passed (simulated)"
    ;;
*) exec "$AMIBISECT_SANDBOX_PYTHON" "$@" ;;
esac
