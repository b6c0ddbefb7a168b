// Kerf-nvml is the only program of Kerf that calls NVIDIA's library, whose calls can hang and cannot
// be cancelled. Only a MOM starts it. Package internal/gpu describes what it reads and writes.
package main

import (
	"os"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-hpc/kerf/internal/gpu"
	"github.com/kerf-hpc/kerf/internal/wire"
)

func main() {
	asked := make(chan struct{}, 1)
	go func() {
		for {
			if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
				os.Exit(0) // whatever the other threads are stuck in
			}
			asked <- struct{}{}
		}
	}()
	inventory, cards := discover()
	events := subscribe(cards)
	send(gpu.Message{Inventory: &inventory})
	if events != nil {
		go relayXIDs(events, cards)
	}
	for range asked {
		send(gpu.Message{Readings: readAll(cards)})
	}
}

var sending sync.Mutex

func send(message gpu.Message) {
	sending.Lock()
	defer sending.Unlock()
	message.Version = gpu.Version
	if wire.WriteFrame(os.Stdout, wire.Encode(message)) != nil {
		os.Exit(0)
	}
}

// has reports whether the driver's library has a function. Calling one that it lacks would end the process.
func has(symbol string) bool { return nvml.Extensions().LookupSymbol(symbol) == nil }
