PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
RELEASE ?= 1
DIST ?= dist
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
# RHEL 8's.
OLDEST_GLIBC := 2.28
OLD_GLIBC_FLAGS := $(CURDIR)/packaging/old-glibc.S -Wl,-z,lazy,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

.PHONY: install install-built packages test-packages docs

install: all
	@$(MAKE) --no-print-directory install-built

# The programs get a folder of their own, since jobs have it first on their PATH.
install-built: to = $(DESTDIR)$(abspath $(PREFIX))
install-built:
	@set -e; umask 022; \
	install -d $(addprefix $(to)/,bin libexec/kerf lib/systemd/system share/doc/kerf/examples); \
	install $(addprefix $(BIN)/,$(notdir $(wildcard cmd/*))) $(to)/libexec/kerf; \
	for name in $(PBS_COMMANDS); do ln -sf kerf-client $(to)/libexec/kerf/$$name; done; \
	for name in kerf $(PBS_COMMANDS); do ln -sf ../libexec/kerf/$$name $(to)/bin; done; \
	for unit in $(notdir $(wildcard packaging/systemd/*)); do \
		sed 's|/usr/bin/kerf|$(abspath $(PREFIX))/bin/kerf|' packaging/systemd/$$unit > $(to)/lib/systemd/system/$$unit; \
	done; \
	$(BIN)/kerf manual $(to)/share; \
	cp -R --no-preserve=mode LICENSE docs/* $(to)/share/doc/kerf; \
	install -m 644 hooks/examples/*.py $(to)/share/doc/kerf/examples

packages: work := .cache/packages
packages:
	rm -rf $(work)/root
	$(MAKE) --no-print-directory BIN=$(work)/bin all
	go build -o $(work)/bin/ -ldflags='-s -w -extldflags "$(OLD_GLIBC_FLAGS)"' ./cmd/kerf-nvml
	@newest=$$(objdump -T $(work)/bin/kerf-nvml | sed -n 's/.*GLIBC_\([0-9.]*\).*/\1/p' | sort -V | tail -1); \
	printf '%s\n' "$${newest:?}" $(OLDEST_GLIBC) | sort -VC || \
		{ echo "kerf-nvml needs glibc $$newest: see packaging/old-glibc.S, or build on glibc $(OLDEST_GLIBC)" >&2; exit 1; }
	$(MAKE) --no-print-directory BIN=$(work)/bin DESTDIR=$(work)/root PREFIX=/usr install-built
	gzip -9n $(work)/root/usr/share/man/man?/*
	install -d $(work)/root/opt/pbs $(work)/root/opt/pbs/bin $(DIST)
	for name in $(PBS_COMMANDS); do ln -s ../../../usr/bin/$$name $(work)/root/opt/pbs/bin; done
	for package in kerf kerf-opt-pbs; do for format in deb rpm; do \
		VERSION=$(VERSION) RELEASE=$(RELEASE) ARCH=$$(go env GOARCH) $(NFPM) package -f packaging/$$package.yaml -p $$format -t $(DIST) || exit; \
	done; done

docs:
	KERF_UPDATE=1 go test ./internal/manual -count=1 -run Reference
