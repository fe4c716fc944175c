#!/bin/sh
# The main job from end to end. `make demo` runs it.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp -R "$(dirname "$0")" "$folder/examples"
cd "$folder"

step() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    eval "$2"
}

votes='--given "physician-fee-freeze = y" --given "synfuels-corporation-cutback = n"'

step "Learn the 10 most informative rules about a member's party from the votes of 1984." \
    'ruledsl learn examples/votes.csv --target Class --top 10 -o votes.rules && cat votes.rules'
step "Load them back, and infer a party from two votes." \
    "ruledsl infer votes.rules $votes"
step "Ask why." \
    "ruledsl explain votes.rules 'Class = republican' $votes"
step "A first-order action rule, and a percept of unnamed objects." \
    "grep -v '^#' examples/percept.rules | grep ."
step "Predict one step." \
    'ruledsl predict examples/percept.rules --do a --states'
