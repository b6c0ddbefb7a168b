package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

const (
	streamName    = "JOURNAL"
	streamSubject = "journal"
	askLimit      = 3 * time.Second

	recordFormat = 1
	recordHeader = 1 + 8
)

// record is one message of the stream. One with no payload begins an epoch.
type record struct {
	epoch   uint64
	payload []byte
}

func (r record) encode() []byte {
	data := append(make([]byte, 0, recordHeader+len(r.payload)), recordFormat)
	return append(binary.BigEndian.AppendUint64(data, r.epoch), r.payload...)
}

func parseRecord(data []byte) (record, error) {
	switch {
	case len(data) < recordHeader:
		return record{}, errors.New("it is cut short")
	case data[0] != recordFormat:
		return record{}, durable.Newer("it", int(data[0]), recordFormat)
	}
	return record{binary.BigEndian.Uint64(data[1:]), data[recordHeader:]}, nil
}

// stream is all that the journal asks of JetStream.
type stream struct {
	conn *nats.Conn
	js   jetstream.JetStream
}

func (s *stream) connect(b *broker.Broker) (err error) {
	if s.conn, err = b.Connect(broker.Store); err != nil {
		return err
	}
	s.js, err = jetstream.New(s.conn)
	return err
}

func (s *stream) create(ctx context.Context, first uint64, replicas int) error {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	_, err := s.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{streamSubject}, Storage: jetstream.FileStorage,
		Replicas: replicas, FirstSeq: first, AllowDirect: true, DenyDelete: true,
	})
	return err
}

func (s *stream) state(ctx context.Context) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	handle, err := s.js.Stream(ctx, streamName)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return handle.CachedInfo().State, nil
}

// next returns the first record at or after a sequence, or sequence 0 if there is none.
// It is a direct get, which needs no leader. NATS gives it to any one replica, which may be another's and may be behind.
func (s *stream) next(ctx context.Context, from uint64) (sequence uint64, data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	query := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q}`, from, streamSubject)
	msg, err := s.conn.RequestWithContext(ctx, "$JS.API.DIRECT.GET."+streamName, query)
	if err != nil {
		return 0, nil, fmt.Errorf("cannot read the stream: %w", err)
	}
	switch status := msg.Header.Get("Status"); status {
	case "":
		sequence, err = strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		return sequence, msg.Data, err
	case "404":
		return 0, nil, nil
	default:
		return 0, nil, fmt.Errorf("cannot read the stream: %s %s", status, msg.Header.Get("Description"))
	}
}

// after yields the records that follow a sequence, until there are no more or one is missing.
func (s *stream) after(ctx context.Context, last uint64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for want := last + 1; ; want++ {
			sequence, data, err := s.next(ctx, want)
			if err == nil && sequence > want {
				err = gap{want, sequence - 1}
			}
			if err == nil && sequence == 0 || !yield(data, err) || err != nil {
				return
			}
		}
	}
}

func (s *stream) append(ctx context.Context, after uint64, data []byte) error {
	_, err := s.js.Publish(ctx, streamSubject, data, jetstream.WithExpectLastSequence(after), jetstream.WithRetryAttempts(0))
	if err != nil {
		return fmt.Errorf("cannot append record %d: %w", after+1, err)
	}
	return nil
}

// trim drops the records up to and including a sequence, a few at a time.
func (s *stream) trim(upTo uint64) error {
	state, err := s.state(context.Background())
	for steps := state.Bytes/freeAtOnce + 1; err == nil && state.FirstSeq <= upTo; steps-- {
		state.FirstSeq += (upTo + steps - state.FirstSeq) / steps
		if err = s.purge(state.FirstSeq); steps > 1 {
			time.Sleep(freePause)
		}
	}
	return err
}

func (s *stream) purge(before uint64) error {
	ctx, cancel := context.WithTimeout(context.Background(), askLimit)
	defer cancel()
	handle, err := s.js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	return handle.Purge(ctx, jetstream.WithPurgeSequence(before))
}
