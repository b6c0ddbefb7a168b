package gateway

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/unixsock"
)

// listen replaces the socket in one step: a command that finds none does not wait for the daemon.
func listen(dir string, mode os.FileMode) (listener *net.UnixListener, err error) {
	draft := client.Socket(dir) + ".new"
	os.Remove(draft)
	err = unixsock.Reach(draft, func(short string) error {
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: short}); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		if err := errors.Join(os.Chmod(draft, mode), os.Rename(draft, client.Socket(dir))); err != nil {
			listener.Close()
			return err
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot make the socket %s: %w", client.Socket(dir), err)
	}
	return listener, nil
}

// peer returns the user who connected, as the kernel saw it.
func peer(link *net.UnixConn) (uid uint32, err error) {
	raw, err := link.SyscallConn()
	if err != nil {
		return 0, err
	}
	var credentials *unix.Ucred
	if failure := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); failure != nil || err != nil {
		return 0, errors.Join(failure, err)
	}
	return credentials.Uid, nil
}
