# make bench BENCH='-user alice -only queue,streams -profiles /tmp/profiles'
.PHONY: bench bench-quick
bench: all
	go run ./bench -bin $(BIN) $(BENCH)

bench-quick: all
	go run ./bench -bin $(BIN) -size 0.05 -tenths=false $(BENCH)
