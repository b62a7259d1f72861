#!/usr/bin/env bash
# Shows that the chaos test can fail. It breaks the protocol in a temporary copy
# of the checkout, once for each patch below, and expects lost or doubled rows.
set -euo pipefail
cd "$(dirname "$0")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT

mutant() {
	local name=$1 file=$2 patch=$3 output
	git ls-files -z | xargs -0 tar -cf - | tar -xf - -C "$copy"
	sed -e "$patch" "$file" >"$copy/$file"
	if cmp -s "$file" "$copy/$file"; then
		echo "$name: the patch no longer applies to $file" >&2
		exit 1
	fi
	output=$(cd "$copy" && SALTLINE_CHAOS_FAULTS=${SALTLINE_CHAOS_FAULTS:-36} \
		go test -count=1 -run TestChaosOnTheEmbeddedBroker ./internal/ingest/chaos 2>&1) || true
	echo "$name:"
	if ! grep -o '[a-z ]* are not stored exactly once.*' <<<"$output"; then
		echo "the test did not notice:" >&2
		head -n 40 <<<"$output" >&2
		exit 1
	fi
}

mutant "without recovery" sinks/repair.go 's/^func (w \*shardWriter) repair(.*{$/& return nil;/'
mutant "without tokens" sinks/insert.go 's/Value: token,/Value: token + time.Now().String(),/'
mutant "without folding" sinks/segment.go 's/repeat, replaces := uint64(0), false/repeat, replaces := uint64(reading.KeepRepeat), false/'
