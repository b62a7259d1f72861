version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        # Imports point down: cmd, internal/local, internal/admin, the stages, internal/app, the
        # libraries, the clients and formats, the pure packages, internal/support.
        below-local:
          files: ["**/internal/{admin,input,query,ingest,app,clickhouse,kafka,format}/**", &libraries "**/{sinks,consumers,publisher}/*.go", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/local, desc: &down imports point down (see docs/design.md)}
            - {pkg: github.com/saltline/saltline/internal/testenv, desc: it is for tests}
        below-admin:
          files: ["**/internal/{input,query,ingest,app,clickhouse,kafka,format}/**", *libraries, "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/admin, desc: *down}
        below-stages:
          files: ["**/internal/{app,clickhouse,kafka,format}/**", *libraries, "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/input, desc: *down}
            - {pkg: github.com/saltline/saltline/internal/query, desc: *down}
            - {pkg: github.com/saltline/saltline/internal/ingest, desc: *down}
        below-app:
          files: ["**/internal/{clickhouse,kafka,format}/**", *libraries, "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/app, desc: settings and printing stay out of the libraries}
        below-libraries:
          files: ["**/internal/{clickhouse,kafka,format}/**", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/sinks, desc: *down}
            - {pkg: github.com/saltline/saltline/publisher, desc: *down}
        below-consumers:
          # A move between shards reads the group's commits, so reshard sits between sinks and consumers.
          files: ["**/internal/{clickhouse,kafka,format}/**", "!**/internal/clickhouse/reshard/**", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/consumers, desc: *down}
        below-servers:
          files: ["**/internal/format/**", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/clickhouse, desc: *down}
            - {pkg: github.com/saltline/saltline/internal/kafka, desc: *down}
        pure:
          files: ["**/{reading,partitioner,hotdetect,salting,shardmap}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/saltline/saltline/reading
            - github.com/saltline/saltline/partitioner
            - github.com/saltline/saltline/hotdetect
            - github.com/saltline/saltline/internal/support
          deny:
            - {pkg: github.com/saltline/saltline, desc: *down}
            - {pkg: os, desc: the pure packages do no I/O}
            - {pkg: net, desc: the pure packages do no I/O}
        support:
          files: ["**/internal/support/**", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline, desc: *down}
        services:
          files: ["**/cmd/producer/*.go", "**/cmd/ingest/*.go", "!$test"]
          deny:
            - {pkg: github.com/saltline/saltline/internal/local/embedded, desc: only the saltline command links the embedded servers}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - {pattern: '^(os\.Exit|log\.(Fatal|Panic).*)$', msg: return an error and let main decide}
    gocognit:
      min-complexity: 35
    misspell:
      mode: restricted
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,*testing.B,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: unused-parameter
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '(main|_test)\.go$|internal/local/embedded/child\.go$', linters: [forbidigo]}
      - {path: '_test\.go$', linters: [bodyclose, gocognit, unparam]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/saltline/saltline]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
