"""python -m benchmarks [handlers] [commands] [repairs] [console] [race] [soak]"""

import importlib
import sys

if __name__ == "__main__":
    for part in sys.argv[1:] or ("handlers", "commands", "repairs", "console", "race"):
        importlib.import_module(f"benchmarks.{part}").main()
