#!/bin/sh
# A diagnosis, learning and a plan. `make demo` runs it.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp -R "$(dirname "$0")" "$folder/examples"
cd "$folder"

step() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    eval "$2"
}

signs='--given "Clicks & DimLights"'

step "A car clicks, and its lights are dim. Which fault is it?" \
    "ruledsl infer examples/diagnosis.rules $signs --query FlatBattery --query BadStarter"
step "Why is the starter less to blame than the clicking suggests?" \
    "ruledsl explain examples/diagnosis.rules BadStarter $signs"
step "Learn a scorecard for a member's party from the votes of 1984." \
    'ruledsl learn examples/votes.csv --target Class --combine evidence'
step "Log 2,000 random steps in a small world, and learn its rules from the log." \
    'ruledsl simulate examples/river.rules --steps 4 --episodes 500 -o log.jsonl &&
  ruledsl learn log.jsonl -o world.rules && cat world.rules'
step "Plan with the learned rules." \
    'ruledsl plan world.rules --given Near --goal Far'
