PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
RELEASE ?= 1
DIST ?= dist
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
STAGE := .cache/packages
# RHEL 8's.
OLDEST_GLIBC := 2.28
OLD_GLIBC_FLAGS := $(CURDIR)/packaging/old-glibc.S -Wl,-z,lazy,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

.PHONY: install install-built install-settings packages package-files test-packages docs

install: all
	@$(MAKE) --no-print-directory install-built install-settings

# A token is added to these files, so they must be private before that. Only a system's own PREFIX touches /etc.
install-settings:
ifneq ($(DESTDIR)$(filter /usr /usr/local,$(abspath $(PREFIX))),)
	@set -e; umask 022; to=$(DESTDIR)/etc/kerf; \
	if ! mkdir -p $$to || [ ! -w $$to ]; then echo "only root can write the units' settings in $$to, so they are left out" >&2; exit; fi; \
	for name in $(notdir $(wildcard packaging/etc/*.env)); do \
		[ -e $$to/$$name ] || install -m 600 packaging/etc/$$name $$to; \
		chmod go= $$to/$$name; \
	done
endif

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
	cp -R --no-preserve=mode LICENSE CHANGELOG.md docs/* $(to)/share/doc/kerf; \
	install -m 644 hooks/examples/*.py $(to)/share/doc/kerf/examples

packages:
	rm -rf $(STAGE)/root
	$(MAKE) --no-print-directory BIN=$(STAGE)/bin all
	go build -o $(STAGE)/bin/ -ldflags='-s -w -extldflags "$(OLD_GLIBC_FLAGS)"' ./cmd/kerf-nvml
	@newest=$$(objdump -T $(STAGE)/bin/kerf-nvml | sed -n 's/.*GLIBC_\([0-9.]*\).*/\1/p' | sort -V | tail -1); \
	printf '%s\n' "$${newest:?}" $(OLDEST_GLIBC) | sort -VC || \
		{ echo "kerf-nvml needs glibc $$newest: see packaging/old-glibc.S, or build on glibc $(OLDEST_GLIBC)" >&2; exit 1; }
	$(MAKE) --no-print-directory BIN=$(STAGE)/bin DESTDIR=$(STAGE)/root PREFIX=/usr install-built
	gzip -9n $(STAGE)/root/usr/share/man/man?/*
	install -d $(STAGE)/root/opt/pbs $(STAGE)/root/opt/pbs/bin
	for name in $(PBS_COMMANDS); do ln -s /usr/bin/$$name $(STAGE)/root/opt/pbs/bin; done
	@$(MAKE) --no-print-directory package-files

package-files:
	mkdir -p $(DIST)
	for package in kerf kerf-opt-pbs; do for format in deb rpm; do \
		VERSION=$(VERSION) RELEASE=$(RELEASE) ARCH=$$(go env GOARCH) $(NFPM) package -f packaging/$$package.yaml -p $$format -t $(DIST) || exit; \
	done; done

# Needs what test-vm does, and systemd, rpm and micromamba. The same files under a higher release stand for an upgrade.
test-packages:
	rm -rf $(STAGE)/old $(STAGE)/new
	$(MAKE) --no-print-directory packages DIST=$(STAGE)/old RELEASE=1
	$(MAKE) --no-print-directory package-files DIST=$(STAGE)/new RELEASE=2
	packaging/test/old-glibc $(STAGE) $(OLDEST_GLIBC)
	KERF_VM_SECONDS=1500 KERF_VM_SYSTEMD=2 e2e/vm/run packaging/test/lifecycle $(STAGE) deb mom
	KERF_VM_SECONDS=1500 KERF_VM_SYSTEMD=1 e2e/vm/run packaging/test/lifecycle $(STAGE) rpm up

docs:
	KERF_UPDATE=1 go test ./internal/manual -count=1 -run Reference
