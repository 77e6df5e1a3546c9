version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        podnetwork:
          list-mode: lax
          files: ['**/internal/podnetwork/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/replacement, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/surge, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/workloads, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/app, desc: app imports the parts}
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: cli imports the parts}
        replacement:
          list-mode: lax
          files: ['**/internal/replacement/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/podnetwork, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/surge, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/workloads, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/app, desc: app imports the parts}
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: cli imports the parts}
        surge:
          list-mode: lax
          files: ['**/internal/surge/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/podnetwork, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/replacement, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/workloads, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/app, desc: app imports the parts}
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: cli imports the parts}
        workloads:
          list-mode: lax
          files: ['**/internal/workloads/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/podnetwork, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/replacement, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/surge, desc: only app joins the parts and surge}
            - {pkg: github.com/berth-k8s/berth/internal/app, desc: app imports the parts}
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: cli imports the parts}
        shared:
          list-mode: lax
          files: ['**/internal/kube/**', '**/internal/cloud/**', '**/internal/input/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/podnetwork, desc: what the parts share imports none of them}
            - {pkg: github.com/berth-k8s/berth/internal/replacement, desc: what the parts share imports none of them}
            - {pkg: github.com/berth-k8s/berth/internal/surge, desc: what the parts share imports none of them}
            - {pkg: github.com/berth-k8s/berth/internal/workloads, desc: what the parts share imports none of them}
            - {pkg: github.com/berth-k8s/berth/internal/app, desc: what the parts share imports none of them}
            - {pkg: github.com/berth-k8s/berth/internal/cli, desc: what the parts share imports none of them}
        public:
          list-mode: lax
          files: ['**/pkg/**', '**/api/**']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal, desc: the public packages stand alone}
            - {pkg: github.com/aws, desc: the public packages know no cloud}
        aws:
          list-mode: lax
          files: ['**/internal/**', '**/cmd/**', '!**/internal/cloud/**', '!$test']
          deny:
            - {pkg: github.com/aws, desc: cloud is the only importer of the AWS SDK}
        sandbox:
          list-mode: lax
          files: ['**/internal/**', '!**/internal/sandbox/**', '!**/internal/cli/*.go', '!**/test/internal/**', '!$test']
          deny:
            - {pkg: github.com/berth-k8s/berth/internal/sandbox, desc: the controller cannot tell that it runs in a sandbox}
  exclusions:
    rules:
      # These fakes must match the signature of the table that holds them.
      - path: ^pkg/orchestration/.*_test\.go$
        linters: [unparam]
        text: is always nil
      # The examples stand for a user's functions, which can fail.
      - path: ^pkg/.*/example_test\.go$
        linters: [unparam]
        text: is always nil
      # These packages promise signatures that name client-go's untyped queue.
      - path: ^pkg/(queueinformer|orchestration)/
        linters: [staticcheck]
        text: 'SA1019: workqueue\.RateLimitingInterface '

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
