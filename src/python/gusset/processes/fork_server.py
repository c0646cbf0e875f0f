"""Starts Gusset's processes by a fork, which saves importing its modules again for each.

Only Gusset's own code is loaded here: pytest is still a new process. Pants starts the client, which
stands in for the fork. That gets the client's streams, its directory, and its Ctrl-C or its end.

Run as: fork_server.py SOCKET_DESCRIPTOR MODULE...
        fork_server.py HANDLER HANDOFF_DIRECTORY REQUEST_FILE
"""

import _socket  # `socket` takes longer to import than all else that the client does.
import os
import sys

_SOCKET = "fork-server"  # As in `model/handoff.py`.
_CODE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_STREAMS = (0, 1, 2)


def _ask_the_server(arguments: list[str]) -> int | None:
    """Have the request answered, and return the exit status. None if there is no server."""
    connection, parent = _socket.socket(_socket.AF_UNIX), os.getppid()
    descriptors = (*_STREAMS, os.open(".", os.O_RDONLY))
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    try:  # By way of a descriptor, because an address has at most 107 bytes.
        connection.connect(f"/proc/self/fd/{os.open(_CODE, os.O_RDONLY)}/{_SOCKET}")
        message = os.fsencode("\0".join(arguments))
        connection.sendmsg([message], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
    except OSError:
        return None
    connection.settimeout(0.2)
    while os.getppid() == parent:  # If Pants is killed, nobody wants the result.
        try:
            if status := connection.recv(1):
                return status[0]
            break
        except TimeoutError:
            pass
        except KeyboardInterrupt:
            connection.send(b"!")
        except ConnectionResetError:  # The server ended before it took the request.
            return None
    print("Its process was killed. The machine may be short of memory.", file=sys.stderr)
    return 1


def _serve(descriptor: int, modules: list[str]) -> None:
    """Serve until the standard input closes, as it does when Pants's daemon ends."""
    import gc
    import importlib
    import select
    import signal
    import socket
    import threading

    from gusset.execution.supervise import die_with_parent
    from gusset.processes import main

    def follow_the_client() -> None:
        try:
            while connection.recv(1):
                os.killpg(0, signal.SIGINT)
        finally:
            os.killpg(0, signal.SIGKILL)

    gc.disable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(fileno=descriptor)
    while True:
        ready = select.select([server, sys.stdin], [], [], 0 if modules else None)[0]
        if sys.stdin in ready:
            return
        if not ready:
            importlib.import_module(modules.pop(0))
            continue
        connection, _ = server.accept()
        message, descriptors, _, _ = socket.recv_fds(connection, 1 << 16, len(_STREAMS) + 1)
        arguments = os.fsdecode(message).split("\0")
        if message:  # Or else the client has been killed.
            importlib.import_module(arguments[0].partition(":")[0])
            if not os.fork():
                break
        connection.close()
        for received in descriptors:
            os.close(received)

    server.close()
    os.setpgid(0, 0)
    die_with_parent()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for received, stream in zip(descriptors, _STREAMS):
        os.dup2(received, stream)
    os.chdir(descriptors[-1])
    for received in descriptors:
        os.close(received)
    threading.Thread(target=follow_the_client, daemon=True).start()
    connection.send(bytes([main.answer(arguments)]))
    os._exit(0)


if __name__ == "__main__":
    sys.path.insert(0, _CODE)
    if sys.argv[1].isdecimal():
        _serve(int(sys.argv[1]), sys.argv[2:])
    elif (status := _ask_the_server(sys.argv[1:])) is not None:
        os._exit(status)
    else:
        from gusset.processes.main import answer

        os._exit(answer(sys.argv[1:]))
