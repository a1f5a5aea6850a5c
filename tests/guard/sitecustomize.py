"""On PYTHONPATH in the tests, so that the commands they start reach loopback only, too."""

import importlib.util

if importlib.util.find_spec("amibisect"):
    from amibisect.sandbox.guard import guard_sockets

    guard_sockets()
