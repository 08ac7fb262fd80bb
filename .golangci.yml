version: "2"

run:
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
  settings:
    # Imports point one way:
    #   examples → actuator/* → actuator → restore, migrate → state → helper → delegate
    # Tests are free of this, so that every layer can use the test kit.
    depguard:
      rules:
        api-module-only:
          list-mode: lax
          files: [$all, "!${base-path}/test/**"]
          allow: [github.com/gardener/gardener/pkg/apis]
          deny:
            - pkg: github.com/gardener/gardener
              desc: only test/ may depend on the big Gardener module; use its pkg/apis module
        delegate:
          list-mode: lax
          files: ["${base-path}/delegate/**", "!$test"]
          allow: [github.com/workerkit/workerkit/delegate]
          deny:
            - pkg: github.com/workerkit/workerkit
              desc: delegate is the bottom layer and imports nothing of this module
        helper:
          list-mode: lax
          files: ["${base-path}/helper/**", "!$test"]
          allow:
            - github.com/workerkit/workerkit/delegate
            - github.com/workerkit/workerkit/helper
            - github.com/workerkit/workerkit/internal
          deny:
            - pkg: github.com/workerkit/workerkit
              desc: helper builds on delegate alone
        state:
          list-mode: lax
          files: ["${base-path}/state/**", "!$test"]
          allow:
            - github.com/workerkit/workerkit/delegate
            - github.com/workerkit/workerkit/helper
            - github.com/workerkit/workerkit/internal
            - github.com/workerkit/workerkit/state
          deny:
            - pkg: github.com/workerkit/workerkit
              desc: state builds on helper and delegate alone
        migrate-and-restore:
          list-mode: lax
          files: ["${base-path}/migrate/**", "${base-path}/restore/**", "!$test"]
          allow:
            - github.com/workerkit/workerkit/delegate
            - github.com/workerkit/workerkit/helper
            - github.com/workerkit/workerkit/internal
            - github.com/workerkit/workerkit/state
          deny:
            - pkg: github.com/workerkit/workerkit
              desc: migrate and restore are each usable without the other and without the actuator
        actuator:
          list-mode: lax
          files: ["${base-path}/actuator/*.go", "!$test"]
          deny:
            - pkg: github.com/workerkit/workerkit/actuator/
              desc: the packages beneath actuator build on it, not the reverse
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/testing/**", "!$test"]
          allow:
            - github.com/workerkit/workerkit/delegate
            - github.com/workerkit/workerkit/helper
            - github.com/workerkit/workerkit/internal
            - github.com/workerkit/workerkit/state
          deny:
            - pkg: github.com/workerkit/workerkit
              desc: an internal package imports only what lies below all of its users
        examples:
          list-mode: lax
          files: ["${base-path}/examples/**", "!$test"]
          # The demo reads a user's file as the commands do.
          allow: [github.com/workerkit/workerkit/internal/manifest]
          deny:
            - pkg: github.com/workerkit/workerkit/internal
              desc: examples show what the public API can do
        examples-to-copy:
          list-mode: lax
          files: ["${base-path}/examples/provider/**", "${base-path}/examples/tutorial/**"]
          deny:
            - pkg: github.com/workerkit/workerkit/internal
              desc: a copy of these, tests too, has to compile in another module
        sdk:
          list-mode: lax
          files:
            - $all
            - "!$test"
            - "!${base-path}/examples/**"
            - "!${base-path}/test/**"
          deny:
            - pkg: github.com/workerkit/workerkit/examples
              desc: the SDK does not depend on its examples
    errcheck:
      # A command has nowhere to report that it could not print.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unexported-return
        - name: var-declaration
    testifylint:
      # A test may go on after an unexpected error, to report more at once.
      disable: [require-error]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/workerkit/workerkit]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
