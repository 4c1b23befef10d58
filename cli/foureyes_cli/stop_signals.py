"""For commands that own processes: every polite signal unwinds the stack, and only once."""

import signal


def interrupt_once() -> None:
    """The first signal raises `KeyboardInterrupt`. Later ones must not cut the tidying short."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signals.append(signal.SIGHUP)
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, interrupt)
