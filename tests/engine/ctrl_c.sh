#!/bin/bash
# usage: ctrl_c.sh PAGE LIBRARY
# The Python code of docs/interrupts.md turns Ctrl-C in a wait into KeyboardInterrupt.
set -euo pipefail

{
    # A shell starts background jobs with SIGINT ignored.
    echo 'import signal; signal.signal(signal.SIGINT, signal.default_int_handler)'
    awk '/^```$/ { inside = 0 } inside; /^```python$/ { inside = 1 }' "$1"
    cat <<'END'
import os, threading

comm, nothing = ctypes.c_void_p(), ctypes.c_size_t(0)
assert call(gw.gw_open, None, ctypes.byref(comm)) == 0
for _ in range(2):
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        call(gw.gw_recv, comm, 0, 1, None, nothing, None)
        raise AssertionError("no KeyboardInterrupt")
    except KeyboardInterrupt:
        pass
    assert call(gw.gw_send, comm, 0, 1, None, nothing) == 0
    assert call(gw.gw_recv, comm, 0, 1, None, nothing, None) == 0
assert call(gw.gw_close, comm) == 0
END
} | GW_SIZE=1 GW_RANK=0 LD_LIBRARY_PATH=$(dirname "$2") timeout 20 python3 -
