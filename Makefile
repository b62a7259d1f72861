VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X github.com/saltline/saltline/internal/app/cli.version=$(VERSION)'

.PHONY: build test test-kafka test-old-clickhouse lint generate dist clean

# The three binaries, in bin/.
build:
	$(BUILD) -o bin/ ./cmd/...

test:
	go test ./...

# Every package whose tests can use a broker, on Apache Kafka, and the tests that kill one.
test-kafka:
	SALTLINE_TEST_APACHE_KAFKA=1 scripts/kafka.sh run 1 go test -count=1 -timeout 15m $$(go list -f \
		'{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '/internal\/testenv/ {print $$1}')

# The packages that send statements to one server, on the older ClickHouse engines that are supported. Left out are the
# tests that start the embedded engine anyway, load its saved schema, count on its read-in-order, or need what internal/testenv/chdbserver lacks.
OLD_CLICKHOUSE ?= 24.8 25.5 25.8
OLD_PACKAGES   ?= ./internal/clickhouse/schema ./sinks ./internal/query ./internal/query/queryapi ./internal/admin/deadletters ./internal/admin/status
OLD_SKIPPED     = OnACluster|BusyDevice|SavedSchemas|StallsAfterItsBlock|AsTheyWereSent/compressed|TestAnswers/two_shards|IndependentCalculation/two_shards
# Of internal/ingest, the tests whose lookups and mutations no other package sends.
OLD_INGEST      = TestACorrection|AloneAtItsTime|DeletingAMetric|ReleaseBefore
test-old-clickhouse:
	set -e; for version in $(OLD_CLICKHOUSE); do \
		scripts/old-clickhouse.sh $$version go test -count=1 -skip '$(OLD_SKIPPED)' $(OLD_PACKAGES); \
		scripts/old-clickhouse.sh $$version go test -count=1 -run '$(OLD_INGEST)' ./internal/ingest; \
	done

lint:
	go vet ./...
	golangci-lint run

# The references under docs/.
generate:
	go generate ./...

# An archive for each of PLATFORMS, and their checksums, in dist/.
dist: $(PLATFORMS:%=dist-%)
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) saltline-$(VERSION)-*.tar.gz >SHA256SUMS

dist-%: NAME = saltline-$(VERSION)-$*
dist-%:
	rm -rf dist/$(NAME)
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) $(BUILD) -o dist/$(NAME)/ ./cmd/...
	git ls-files LICENSE README.md docs deploy ':!*.go' | tar -cf - -T - | tar -xf - -C dist/$(NAME)
	tar -czf dist/$(NAME).tar.gz -C dist $(NAME)
	rm -rf dist/$(NAME)

clean:
	rm -rf bin dist
