// Package unixsock opens Unix sockets at paths of any length. They are plain files, so that a shepherd needs no package net.
package unixsock

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Reach calls use with a path that fits a socket's address. A long one goes through a descriptor of its folder.
func Reach(path string, use func(short string) error) error {
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	folder, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	return use("/proc/self/fd/" + strconv.Itoa(folder) + "/" + filepath.Base(path))
}

// Dial returns a connection, which takes deadlines.
func Dial(path string) (*os.File, error) { return open(path, unix.Connect) }

// Listen returns a socket that takes connections.
func Listen(path string) (*os.File, error) {
	return open(path, func(fd int, address unix.Sockaddr) error {
		return errors.Join(unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN))
	})
}

func open(path string, attach func(fd int, address unix.Sockaddr) error) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := Reach(path, func(short string) error { return attach(fd, &unix.SockaddrUnix{Name: short}) }); err != nil {
		unix.Close(fd)
		return nil, &os.PathError{Op: "socket", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
