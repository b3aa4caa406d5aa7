"""The command's entry point. It imports nothing slow before it has seen to SIGHUP."""

import signal
import sys


def main() -> None:
    if sys.argv[1:2] == ["run"] and hasattr(signal, "SIGHUP"):
        # It asks for a reload, and waits until there is a daemon to do that.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from monitor import _cli

    _cli.main()


if __name__ == "__main__":
    main()
