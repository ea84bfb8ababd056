"""A sandbox year with nobody's help: what the reviews tried, and what came of it."""

import json
import tempfile

from benchmarks.processes import ODDSMITH, measure


def main():
    with tempfile.TemporaryDirectory() as home:

        def ask(*command):
            return measure([*ODDSMITH, *command, "--sandbox", "--json"], ODDSMITH_HOME=home)

        year = ask("run", "--seed", "1", "--days", "365")
        print(f"365 days in {year.cpu:.0f} CPU-s; {json.loads(ask('verify').output)['entries']:,} entries verify")
        for each in json.loads(ask("experiment").output)["experiments"]:
            print(f"{each['name']}: {each['state']} after {each['settled_events']} events: {each['detail']}")
        print("research now runs", ", ".join(json.loads(year.output)["funds"][0]["playbooks"]))


if __name__ == "__main__":
    main()
