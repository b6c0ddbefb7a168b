# The race detector, on the packages that share memory between goroutines, and on the daemon in scenarios and in chaos.
RACE_PACKAGES := ./mom ./server $(addprefix ./server/internal/,broker core journal web) \
	$(addprefix ./internal/,ahead gateway hookrun memo shepherd task uplink)
RACE_SCENARIOS := Scripts/(cluster|hooks|monitoring|pbs)/(backup|ca|history|revoke|three|host|server|http|arrays|control|depend|interactive|restart)$$
RACE_CHAOS := -restarts 4 -faults 8 -failovers 0

.PHONY: test-race test-race-packages test-race-daemon
test-race: test-race-packages test-race-daemon

test-race-packages:
	go run ./internal/testreport -race $(RACE_PACKAGES)

# A daemon goes on after a race, and writes a report to a file.
test-race-daemon: all
	@dir=$$(mktemp -d); trap 'rm -rf $$dir' EXIT; chmod 755 $$dir; mkdir -m 1777 $$dir/reports; \
	cp -a $(BIN) $$dir/bin && go build -race -tags $(TAGS) -o $$dir/bin/ ./cmd/kerf || exit; \
	export GORACE="log_path=$$dir/reports/race atexit_sleep_ms=0"; \
	KERF_BIN=$$dir/bin go run ./internal/testreport -count=1 -run '$(RACE_SCENARIOS)' ./e2e && \
		go run ./e2e/chaos -bin $$dir/bin $(RACE_CHAOS); status=$$?; \
	if [ -n "$$(ls $$dir/reports)" ]; then cat $$dir/reports/*; exit 1; fi; \
	exit $$status
