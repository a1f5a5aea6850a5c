"""The real dnf, forked from a process that has already imported it. Run by the system's Python.

On small repositories, nine tenths of a dnf command is its start-up.

    warm_dnf.py serve SOCKET           until stdin closes
    warm_dnf.py run SOCKET ARGUMENT...
"""

import marshal
import os
import socket
import sys

STREAMS = (0, 1, 2)


def serve(address):
    import select
    import signal

    from dnf.cli.main import main

    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.write(1, b"ready\n")
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                answer(client, main)
                os._exit(0)


def answer(client, main):
    request, streams, *_ = socket.recv_fds(client, 1 << 16, len(STREAMS))
    folder, arguments = marshal.loads(request)
    for source, stream in zip(streams, STREAMS, strict=True):
        os.dup2(source, stream)
    os.chdir(folder)
    try:
        code = main(arguments)
    except SystemExit as ending:
        code = ending.code
    sys.stdout.flush()
    client.send(bytes([code or 0]))


def run(address, *arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(address)
        socket.send_fds(server, [marshal.dumps((os.getcwd(), list(arguments)))], STREAMS)
        os._exit((server.recv(1) or b"\1")[0])


if __name__ == "__main__":
    {"serve": serve, "run": run}[sys.argv[1]](*sys.argv[2:])
