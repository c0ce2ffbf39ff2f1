"""Import to first decoded text, with nothing else imported: startup.py TOOL FILE"""

import sys
import time

from harness.tools import OPENERS

if __name__ == "__main__":
    start = time.perf_counter()
    tool = OPENERS[sys.argv[1]](sys.argv[2], 1)
    tool.decode(tool.encode("Hello world"))
    seconds = time.perf_counter() - start

    import mmap

    with open("/proc/self/statm") as statm:  # noqa: PTH123 (pathlib would add to the memory)
        resident = int(statm.read().split()[1]) * mmap.PAGESIZE
    print(f'{{"seconds": {seconds}, "bytes": {resident}}}')
