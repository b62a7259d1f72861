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
        pure:
          files: ["**/reading/*.go", "**/partitioner/*.go", "**/hotdetect/*.go", "**/salting/*.go", "**/shardmap/*.go", "!$test"]
          deny:
            - {pkg: os, desc: the pure packages do no I/O}
            - {pkg: net, desc: the pure packages do no I/O}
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
