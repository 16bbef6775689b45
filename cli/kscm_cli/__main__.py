"""The `kscm` process. Ctrl-C is handled before anything slow is imported."""

import os
import sys
from typing import NoReturn

FAILED, INTERRUPTED = 1, 130


def main() -> NoReturn:
    try:
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # closed, as by >&-
                setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
            getattr(sys, name).reconfigure(encoding="utf-8", errors="backslashreplace")
        from kscm_cli import stopping
    except KeyboardInterrupt:
        os._exit(INTERRUPTED)
    try:
        stopping.listen()
        from kscm_cli.app import run

        status = run()
        sys.stdout.flush()
    except KeyboardInterrupt:
        stopping.asked.set()
        status = INTERRUPTED
    except OSError:
        status = FAILED
    except Exception:
        if not stopping.asked.is_set():  # else an import has made another error of the interruption
            raise
        status = FAILED
    stopping.leave(status)


if __name__ == "__main__":
    main()
