#!/usr/bin/env bash
# Apache Kafka in KRaft mode on loopback, for tests and benchmarks. Needs Java 17 and Maven.
set -euo pipefail

usage() {
	cat >&2 <<'USAGE'
usage: kafka.sh run BROKERS [COMMAND...]   start 1 or 3 brokers, run COMMAND with SALTLINE_TEST_BROKERS set,
                                           then stop them; with no COMMAND, run until Ctrl-C or for an hour
       kafka.sh classpath                  fetch Kafka if need be, and print its Java class path
       kafka.sh node DIR ID PORTS...       become node ID (from 1) of a cluster, with its data in DIR;
                                           PORTS is CLIENT:CONTROLLER for each node
KAFKA_HEAP sets each broker's heap (default 384m).
USAGE
	exit 2
}

version=4.1.2
lib=${XDG_CACHE_HOME:-$HOME/.cache}/saltline/kafka-$version

fetch() {
	[[ -d $lib ]] && return
	echo "Fetching Apache Kafka $version with Maven, once, into $lib" >&2
	mkdir -p "$(dirname "$lib")"
	local work
	work=$(mktemp -d "$lib.XXXXXX")
	cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>saltline</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
	mvn --quiet --batch-mode --file "$work/pom.xml" -DoutputDirectory="$work/$(basename "$lib")" \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
	# The move fails if another process got there first, which is as good.
	mv "$work/$(basename "$lib")" "$(dirname "$lib")" 2>/dev/null || [[ -d $lib ]]
	rm -rf "$work"
}

node() {
	local dir=$1 id=$2 voters="" n=0 ports
	shift 2
	for ports; do
		n=$((n + 1))
		voters+="${voters:+,}$n@127.0.0.1:${ports#*:}"
	done
	ports=${!id}
	mkdir -p "$dir"
	cat >"$dir/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$id
controller.quorum.voters=$voters
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:${ports%:*},CONTROLLER://127.0.0.1:${ports#*:}
log.dirs=$dir/data
auto.create.topics.enable=false
offsets.topic.replication.factor=$n
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=$n
transaction.state.log.num.partitions=3
transaction.state.log.min.isr=$(((n + 1) / 2))
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=100
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
log.cleaner.dedupe.buffer.size=8388608
log.segment.delete.delay.ms=1000
PROPERTIES
	local java=(java -cp "$lib/*" "-Xmx${KAFKA_HEAP:-384m}" -XX:+UseSerialGC)
	if [[ ! -f $dir/data/meta.properties ]]; then
		"${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format --cluster-id c2FsdGxpbmUta2Fma2EtMQ --config "$dir/server.properties"
	fi
	# Java takes over this process id. The watcher ends it when whoever started it is gone.
	local self=$$ parent=$PPID
	(
		while kill -0 "$self"; do
			kill -0 "$parent" || kill -KILL "$self"
			sleep 1
		done
	) >/dev/null 2>&1 &
	exec "${java[@]}" kafka.Kafka "$dir/server.properties"
}

run() {
	local count=$1 id ports=() addresses=""
	shift
	local base=$((10000 + RANDOM % 20000))
	for ((id = 1; id <= count; id++)); do
		ports+=("$((base + id)):$((base + 10 + id))")
		addresses+="${addresses:+,}127.0.0.1:$((base + id))"
	done
	data=$(mktemp -d) pids=()
	trap '{ kill -KILL "${pids[@]}"; wait; } 2>/dev/null || true; rm -rf "$data"' EXIT
	for ((id = 1; id <= count; id++)); do
		"$0" node "$data/$id" "$id" "${ports[@]}" >"$data/$id.log" 2>&1 &
		pids+=($!)
	done
	local deadline=$((SECONDS + 180))
	for ((id = 1; id <= count; id++)); do
		until grep -qs 'Kafka Server started' "$data/$id.log"; do
			if ((SECONDS > deadline)) || ! kill -0 "${pids[@]}" 2>/dev/null; then
				echo "Broker $id did not start:" >&2
				tail -n 30 "$data/$id.log" >&2
				exit 1
			fi
			sleep 0.2
		done
	done
	export SALTLINE_TEST_BROKERS=$addresses
	echo "ready: Apache Kafka $version at $addresses" >&2
	if (($#)); then
		"$@"
	else
		deadline=$((SECONDS + 3600))
		while ((SECONDS < deadline)); do sleep 1; done
	fi
}

case "${1:-} ${2:-}" in
"run 1" | "run 3") fetch; shift; run "$@" ;;
"classpath ") fetch; echo "$lib/*" ;;
"node "?*) fetch; shift; node "$@" ;;
*) usage ;;
esac
