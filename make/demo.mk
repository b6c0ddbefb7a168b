.PHONY: demo
demo: all
	@make/demo.sh $(abspath $(BIN))
