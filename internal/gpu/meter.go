package gpu

import (
	"time"

	"github.com/kerf-hpc/kerf/internal/job"
)

// Meter adds up the use of one job's GPUs on a host.
type Meter struct {
	Energy      map[string]int64 `cbor:"1,keyasint,omitempty"` // each GPU's counter when it was last read
	Millijoules int64            `cbor:"2,keyasint,omitempty"`
	PeakMem     int64            `cbor:"3,keyasint,omitempty"`
	GPUs        int64            `cbor:"4,keyasint,omitempty"` // the most that have given a reading at once
	Work        float64          `cbor:"5,keyasint,omitempty"` // percent times seconds, over all GPUs
	Seconds     float64          `cbor:"6,keyasint,omitempty"` // over all GPUs
	Idle        float64          `cbor:"7,keyasint,omitempty"` // seconds since any was busy or gave no reading

	last time.Time
}

// Add takes in a reading of each of the job's GPUs. It stands for the time since the one before.
func (m *Meter) Add(now time.Time, readings []Reading) {
	var span float64
	if !m.last.IsZero() {
		span = now.Sub(m.last).Seconds()
	}
	m.last, m.Idle = now, m.Idle+span
	var memory, answered int64
	for _, reading := range readings {
		if reading.Percent == nil || *reading.Percent > 0 {
			m.Idle = 0
		}
		if reading.Percent != nil {
			m.Work, m.Seconds = m.Work+span*float64(*reading.Percent), m.Seconds+span
		}
		if reading.Mem != nil {
			memory += *reading.Mem
		}
		if reading.Mem != nil || reading.Percent != nil {
			answered++
		}
	}
	m.PeakMem, m.GPUs = max(m.PeakMem, memory), max(m.GPUs, answered)
	m.AddEnergy(readings)
}

// AddEnergy is for the last readings, which come when the job has let go of its GPUs.
func (m *Meter) AddEnergy(readings []Reading) {
	if m.Energy == nil {
		m.Energy = map[string]int64{}
	}
	for _, reading := range readings {
		if reading.Energy == nil {
			continue
		}
		if before, seen := m.Energy[reading.UUID]; seen {
			m.Millijoules += max(*reading.Energy-before, 0) // the counter restarts with the driver
		}
		m.Energy[reading.UUID] = *reading.Energy
	}
}

// Pause leaves the time until the next reading out, as the GPUs may serve another job meanwhile.
func (m *Meter) Pause() { m.last, m.Energy, m.Idle = time.Time{}, nil, 0 }

// Fill sets the GPU fields of a usage.
func (m *Meter) Fill(used *job.Usage) {
	used.GPUs, used.GPUMem, used.GPUJoules = m.GPUs, m.PeakMem, m.Millijoules/1000
	if m.Seconds > 0 {
		used.GPUPercent = int64(m.Work/m.Seconds + 0.5)
	}
}
