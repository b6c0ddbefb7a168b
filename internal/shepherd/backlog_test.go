package shepherd

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/kerf-hpc/kerf/internal/stream"
)

func joined(pieces []stream.Piece) (data []byte) {
	for _, piece := range pieces {
		data = append(data, piece.Data...)
	}
	return data
}

func TestOutputSurvivesReadsThatAreEarlyRepeatedOrLate(t *testing.T) {
	for seed := range uint64(20) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newBacklog(new(outputBudget))
		var written, taken []byte
		var next, full int64
		seen := map[int64][]byte{}
		read := func(wanted stream.Read) []byte {
			answer := b.read(wanted)
			data := joined(answer.Pieces)
			if before := seen[wanted.Parcel]; data != nil && before != nil && !bytes.Equal(before, data) {
				t.Fatalf("seed %d: parcel %d has changed", seed, wanted.Parcel)
			}
			seen[wanted.Parcel], full = data, max(full, answer.Full)
			return data
		}
		for step := 0; step < 200 || len(taken) < len(written); step++ {
			switch choice := random.IntN(20); {
			case choice < 16 && step < 200:
				data := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(parcelSize/4))
				b.add(stream.Piece{Data: data})
				written = append(written, data...)
			case choice < 18 && full > 0:
				parcel := random.Int64N(full)
				read(stream.Read{Parcel: parcel, Done: min(parcel, next)})
			case len(taken) < len(written):
				taken = append(taken, read(stream.Read{Parcel: next, Done: next})...)
				next++
			}
		}
		b.add(stream.Piece{Exited: true})
		last := b.read(stream.Read{Parcel: next, Done: next}).Pieces
		b.read(stream.Read{Parcel: next + 1, Done: next + 1})
		if !bytes.Equal(taken, written) || len(last) != 1 || !last[0].Exited || b.size != 0 {
			t.Errorf("seed %d: took %d of %d bytes and then %v, and %d are kept", seed, len(taken), len(written), last, b.size)
		}
	}
}

func TestTheBacklogsOfAllTasksShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const tasks = 100
		var budget outputBudget
		var backlogs []*backlog
		block := make([]byte, largeBlock)
		for range tasks {
			b := newBacklog(&budget)
			backlogs = append(backlogs, b)
			go func() {
				for range maxBacklog / largeBlock {
					b.awaitRoom()
					b.add(stream.Piece{Data: block})
				}
			}()
		}
		synctest.Wait()
		if used := budget.used.Load(); used > allBacklogs+tasks*(largeBlock+pieceCost) {
			t.Errorf("the backlogs hold %d bytes", used)
		}
		for _, b := range backlogs {
			if b.read(stream.Read{}).Pieces == nil {
				t.Error("a task could say nothing")
			}
			b.discard()
			b.drop()
		}
		if used := budget.used.Load(); used != 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	})
}
