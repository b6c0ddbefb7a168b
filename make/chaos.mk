# make chaos CHAOS='-faults 100 -servers 1 -seed 7'
.PHONY: chaos
chaos: all
	go run ./e2e/chaos -bin $(BIN) $(CHAOS)
