"""An image's init. Usage: python THIS_FILE COMMAND...

The kernel drops the signals that process 1 has no handler for, and leaves it the orphans to reap.
So this takes its place, and runs the command as its child.
"""

import os
import signal
import sys

_FROM_THE_TERMINAL = 0x80  # SI_KERNEL. The child has had such a signal already.


def main(command: list[str]) -> int:
    signals = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(
            command[0], command, os.environ, setsigmask=mask, setsigdef=ignored_by_python
        )
    except OSError as error:
        print(f"init: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    while True:
        received = signal.sigwaitinfo(signals)
        if received.si_signo != signal.SIGCHLD and received.si_code != _FROM_THE_TERMINAL:
            os.kill(child, received.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else "init: give the container a command")
