#!/usr/bin/env bash
# Runs a command whose tests use an older ClickHouse engine, from PyPI's chdb, as their shared server:
#   scripts/old-clickhouse.sh 24.8 go test ./sinks
# Without a command it only installs the engine. No chdb release holds 25.3, so 25.5 stands in for it.
set -euo pipefail

case ${1:-} in
24.8) release=3.3.0 ;;
25.5) release=3.6.0 ;;
25.8) release=3.7.2 ;;
*)
	echo "usage: $0 24.8|25.5|25.8 [command...]" >&2
	exit 2
	;;
esac
shift

dir=${XDG_CACHE_HOME:-$HOME/.cache}/saltline/chdb-python-$release
if [[ ! -d $dir ]]; then
	python3 -m venv "$dir.$$"
	"$dir.$$/bin/pip" install --quiet --no-deps --target "$dir.$$" "chdb==$release"
	mv "$dir.$$" "$dir"
fi
SALTLINE_TEST_CHDB=$dir exec "${@:-true}"
