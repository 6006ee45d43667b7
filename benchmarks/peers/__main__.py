"""`python -m benchmarks.peers MODULE:FUNCTION ARGUMENTS_AS_JSON`; the last line printed is the result."""

import json
import pkgutil
import sys

print("\n" + json.dumps(pkgutil.resolve_name(f"benchmarks.peers.{sys.argv[1]}")(**json.loads(sys.argv[2]))))
