"""Prints the tables of docs/speed.md. Run it through scripts/bench."""
import argparse
import os
import sys
import tempfile

import calls
import choice
import commands
import fleet
import network
import options
import peers
import scale
import ways

PARTS = {"peers": peers.run, "latency": peers.latency, "network": network.run,
         "commands": commands.run, "ways": ways.run, "scale": scale.run,
         "options": options.run, "fleet": fleet.run, "calls": calls.run}

parser = argparse.ArgumentParser(
    prog="scripts/bench",
    epilog="Examples: network:push network:push,pop:20ms commands:purge:bulk:tls scale:growth")
parser.add_argument("chosen", nargs="*", metavar="PART[:WORD...]",
                    help=f"one of {', '.join(PARTS)}, or only its rows that have all these words")
parser.add_argument("--list", action="store_true", help="print each row's words and time nothing")
parser.add_argument("--quick", action="store_true", help="run once, with a tenth of the tasks")
parser.add_argument("--runs", type=int, metavar="N", help="take each median from up to N runs")
parser.parse_intermixed_args(namespace=choice.options)

selectors = {}
for argument in choice.options.chosen or PARTS:
    part, *words = argument.split(":")
    if part not in PARTS:
        parser.error("the parts are: " + ", ".join(PARTS))
    selectors.setdefault(part, []).append(tuple(words))
# A password meant for some other server must not reach these.
for variable in ("TQ_PASSWORD", "REDISCLI_AUTH"):
    os.environ.pop(variable, None)
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["XDG_STATE_HOME"] = scratch
    for part, chosen in selectors.items():
        if choice.options.list:
            print(part)
        choice.choose(chosen)
        PARTS[part]()
        for words in choice.unmatched():
            sys.exit(f"No row matches {':'.join((part, *words))}; see scripts/bench --list {part}")
