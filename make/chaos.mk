# make chaos CHAOS='-faults 100 -servers 1 -seed 7'
# make chaos CHAOS='-restarts 200 -faults 0 -failovers 0'
.PHONY: chaos test-upgrade
chaos: all
	go run ./e2e/chaos -bin $(BIN) $(CHAOS)

# The commit of the release that an upgrade begins with: 0.1.0.
UPGRADE_FROM ?= 53fe5a7b0243eb257ff8f0d1a6838b12bdde095b
RELEASED ?= .cache/releases/$(UPGRADE_FROM)/bin

test-upgrade: all $(RELEASED)/kerf
	go run ./e2e/chaos -bin $(BIN) -from $(RELEASED) -faults 0 -failovers 0 $(CHAOS)

# The source is unpacked outside the tree, where no linter or test finds it.
$(RELEASED)/kerf:
	@git cat-file -e '$(UPGRADE_FROM)^{commit}' 2>/dev/null || { \
		echo "the upgrade test builds commit $(UPGRADE_FROM), which this tree's history lacks:" \
			"run 'git fetch --unshallow' in a shallow clone, or set RELEASED to a folder with that release's commands" >&2; exit 1; }
	@set -e; source=$$(mktemp -d); trap 'rm -rf $$source' EXIT; \
	git archive $(UPGRADE_FROM) | tar -xC $$source; \
	$(MAKE) --no-print-directory -C $$source BIN=bin; \
	mkdir -p $(RELEASED); cp -a $$source/bin/. $(RELEASED)
