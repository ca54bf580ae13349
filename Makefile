export CGO_ENABLED := 0

LINT_VERSION := 2.12.2
GOLANGCI_LINT := .tools/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
# The module gvisor/ needs a linter that was built with its later Go, whose gofmt disagrees with Sublet's.
GVISOR_LINT_VERSION := 2.16.0
GVISOR_LINT := .tools/golangci-lint-$(GVISOR_LINT_VERSION)/bin/golangci-lint
NFPM_VERSION := 2.45.2
NFPM := .tools/nfpm-$(NFPM_VERSION)/bin/nfpm
CONCURRENT := $(addprefix ./internal/,control/admission control/job control/lease node/capacity node/draft node/process node/sandbox store)

.PHONY: build gvisor check-gvisor run test test-gvisor race soak test-vm test-cluster dist test-dist lint bench docs clean

build:
	scripts/build bin/sublet -trimpath -buildvcs=auto

gvisor:
	scripts/build-gvisor bin/sublet-gvisor

run: build
	@scripts/install-packages bwrap:bubblewrap git:git
	@bin/sublet run --no-stdin -- bash -c 'echo "Hello from $$(whoami)@$$(hostname), in $$PWD."'
	@echo
	@bin/sublet mcp --print-config
	@echo
	@echo 'The server runs in the background until "bin/sublet stop".'

test:
	@scripts/install-test-tools
	go test -count=1 -vet=off -timeout 20m ./...
	go test -count=1 -vet=off ./e2e -isolation=gvisor -core

# All the end-to-end tests, with gVisor as every project's default. For fewer: make test-gvisor RUN=Terminal
test-gvisor:
	@scripts/install-test-tools
	go test -count=1 -vet=off -timeout 90m -parallel 3 ./e2e -isolation=gvisor -run '$(RUN)'

# The packages whose state many goroutines share, and then the whole server under a short soak.
race:
	@scripts/install-packages gcc:gcc bwrap:bubblewrap ip:iproute2 mkfs.ext4:e2fsprogs
	CGO_ENABLED=1 go test -race -count=1 -vet=off $(CONCURRENT)
	go test -count=1 -vet=off ./e2e -run '^TestSoak$$' -detect-races

# To repeat a run: make soak SOAK=-soak.seed=N
soak:
	@scripts/install-packages bwrap:bubblewrap ip:iproute2 mkfs.ext4:e2fsprogs
	go test -count=1 -timeout 30m -v ./e2e -run '^TestSoak$$' -soak.clients=50 -soak.kills=100 $(SOAK)

test-vm:
	@scripts/test-reboot
	@scripts/test-vm

test-cluster:
	@scripts/test-cluster

# For fewer platforms: make dist PLATFORMS=linux/amd64
dist: $(NFPM)
	@NFPM=$(NFPM) scripts/dist dist

test-dist: $(NFPM)
	@NFPM=$(NFPM) scripts/test-dist

$(NFPM):
	GOBIN=$(CURDIR)/$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)

# A cache shared between checkouts would report one's findings under the other's paths.
lint: $(GOLANGCI_LINT)
	scripts/lint-drivers
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache $(GOLANGCI_LINT) run --allow-parallel-runners ./...

# conda-forge's build saves minutes of compiling.
$(GOLANGCI_LINT):
	micromamba create --yes --quiet --prefix $(CURDIR)/$(dir $(@D)) --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION) 2>/dev/null || \
		GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

check-gvisor: gvisor $(GVISOR_LINT)
	scripts/in-gvisor go vet ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache scripts/in-gvisor ../$(GVISOR_LINT) run --allow-parallel-runners ./...
	scripts/in-gvisor go test -count=1 -vet=off ./...

$(GVISOR_LINT):
	GOBIN=$(CURDIR)/$(@D) scripts/in-gvisor \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GVISOR_LINT_VERSION)

bench: build
	@scripts/install-packages bwrap:bubblewrap git:git
	@scripts/install-rivals
	PATH="$(CURDIR)/.tools/srt/node_modules/.bin:$$PATH" go run ./bench -sublet bin/sublet

docs:
	go test ./internal/op ./internal/cli -run TestReference -update

clean:
	rm -rf bin dist .tools e2e/clients/node_modules
