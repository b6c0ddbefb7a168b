package mom

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// askLimit is how long a hook's question waits for the server.
const askLimit = 10 * time.Second

// ask puts a question to the server. It names its own inbox, because emulated hosts share a connection.
func ask[Q, A any](ctx context.Context, m *MOM, op api.Op[Q, A], question Q) (answer A, err error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	conn, name := m.options.Conn, m.options.Name
	replies, err := conn.SubscribeSync(bus.Inbox.For(name) + "." + rand.Text())
	if err != nil {
		return answer, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	request := api.Forwarded{Caller: api.Caller{User: "root"}, Request: api.Request{Version: api.Version, Op: string(op), Body: wire.Encode(question)}}
	if err := conn.PublishRequest(bus.Ask.For(name), replies.Subject, wire.Encode(request)); err != nil {
		return answer, err
	}
	reply, err := replies.NextMsgWithContext(ctx)
	if err != nil {
		return answer, fmt.Errorf("no server answers: %w", err)
	}
	err = api.Open(reply.Data, &answer)
	return answer, err
}

// lookup returns what answers a hook's questions. Of jobs it knows only this host's.
func (m *MOM) lookup(ctx context.Context, event hookrun.Request) func(api.Object, string) ([]attr.Record, error) {
	return func(object api.Object, name string) (records []attr.Record, _ error) {
		if object == hookrun.Jobs {
			records = slices.DeleteFunc(m.jobRecords(), func(r attr.Record) bool { return r.Name == event.JobID })
			if event.JobID != "" {
				records = append(records, attr.Record{Name: event.JobID, Attrs: event.Job})
			}
			return slices.DeleteFunc(records, func(r attr.Record) bool { return name != "" && r.Name != name }), nil
		}
		query := api.ObjectQuery{Object: object}
		if name != "" {
			query.Names = []string{name}
		}
		for more := true; more; more = query.Cursor != "" {
			page, err := ask(ctx, m, api.HookLookup, query)
			if err != nil {
				return nil, err
			}
			records, query.Cursor = append(records, page.Records...), page.Cursor
		}
		return records, nil
	}
}
