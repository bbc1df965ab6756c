"""python -m benchmarks [PART ...]     with no part named, runs all but the soak"""

import importlib
import sys
import time

USUAL = "race", "handlers", "targets", "sweep", "commands", "repairs", "console", "cost", "simulations"
PARTS = *USUAL, "soak"

if __name__ == "__main__":
    if unknown := [part for part in sys.argv[1:] if part not in PARTS]:
        sys.exit(f"There is no part called {unknown[0]}. Choose from {', '.join(PARTS)}.")
    for part in sys.argv[1:] or USUAL:
        began = time.monotonic()
        importlib.import_module(f"benchmarks.{part}").main()
        print(f"\n{part} took {time.monotonic() - began:.0f} s", file=sys.stderr)
