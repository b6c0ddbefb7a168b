# Adds new CBOR keys to testdata/keys.txt. It never changes or removes a line.
.PHONY: keys
keys:
	KERF_UPDATE=1 go test . -count=1 -run TestNoKeyIsReused
