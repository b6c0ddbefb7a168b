package gateway

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/unixsock"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const pieceSize = 1 << 20

// Source writes a backup.
type Source func(context.Context, io.Writer) error

// sendBackup writes every piece but the empty one that ends them, which it returns.
func (s *session) sendBackup(ctx context.Context) ([]byte, error) {
	switch {
	case s.Backup == nil:
		return nil, api.Errorf(api.InvalidRequest, "this daemon keeps no journal: run this on a server that is no standby, with its folder as --dir")
	case !ownsDaemon(s.uid):
		return nil, api.Errorf(api.Unauthorized, "Unauthorized Request: a backup holds the cluster's keys, so it is for root and the server's own user")
	}
	buffer := bufio.NewWriterSize(pieces{s}, pieceSize)
	err := s.Backup(ctx, buffer)
	if err == nil {
		err = buffer.Flush()
	}
	return api.Answer([]byte{}, err), nil
}

type pieces struct{ s *session }

func (p pieces) Write(data []byte) (n int, err error) {
	for piece := range slices.Chunk(data, pieceSize) {
		if err := p.s.write(api.Answer(piece, nil)); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

// FetchBackup copies a backup from the daemon of a folder.
func FetchBackup(dir string, w io.Writer) error {
	link, err := unixsock.Dial(client.Socket(dir))
	if err != nil {
		return fmt.Errorf("no server answers in %s: start it, or give its folder with --dir", dir)
	}
	defer link.Close()
	if err := wire.WriteFrame(link, wire.Encode(api.Request{Version: api.Version, Op: string(clusterapi.Backup)})); err != nil {
		return err
	}
	for {
		frame, err := wire.ReadFrame(link)
		if err != nil {
			return fmt.Errorf("the server stopped during the backup: %w", err)
		}
		var piece []byte
		if err := api.Open(frame, &piece); err != nil || len(piece) == 0 {
			return err
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
}
