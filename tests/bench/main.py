"""Prints the tables of docs/speed.md. Run it through scripts/bench."""
import os
import sys
import tempfile

import peers
import scale
import ways

PARTS = {"peers": peers.run, "latency": peers.latency, "ways": ways.run, "scale": scale.run}

chosen = sys.argv[1:] or list(PARTS)
if not set(chosen) <= set(PARTS):
    sys.exit("The parts are: " + ", ".join(PARTS))
# A password meant for some other server must not reach these.
for variable in ("TQ_PASSWORD", "REDISCLI_AUTH"):
    os.environ.pop(variable, None)
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = scratch
    for part in chosen:
        PARTS[part]()
