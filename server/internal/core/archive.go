package core

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const (
	ledgerDir = accountingDir + "-ledger"
	// The ledger's bookmark is replaced, not appended to, so files this small are read at once.
	smallFile = 4096
)

// bookFile is an accounting file as it stood at one moment.
type bookFile struct {
	name    string
	size    int64
	content []byte // of a small one
}

// Export implements journal.Machine, as a tar stream.
func (c *Core) Export(w io.Writer) error {
	c.files.RLock()
	defer c.files.RUnlock()
	books, err := c.listBooks()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, file := range books {
		if err := c.exportBook(archive, file); err != nil {
			return err
		}
	}
	err = c.history.Copy(func(size int64, content io.WriterTo) error {
		if err := archive.WriteHeader(&tar.Header{Name: historyFile, Size: size, Mode: 0o600}); err != nil {
			return err
		}
		_, err := content.WriteTo(archive)
		return err
	})
	return errors.Join(err, archive.Close())
}

func (c *Core) listBooks() (files []bookFile, err error) {
	c.booksBusy.Lock()
	defer c.booksBusy.Unlock()
	if err := c.books.Sync(); err != nil {
		return nil, err
	}
	for _, dir := range []string{ledgerDir, accountingDir} {
		entries, err := os.ReadDir(c.path(dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil || !info.Mode().IsRegular() {
				continue
			}
			file := bookFile{name: filepath.Join(dir, entry.Name()), size: info.Size()}
			if file.size <= smallFile {
				if file.content, err = os.ReadFile(c.path(file.name)); err != nil {
					return nil, err
				}
				file.size = int64(len(file.content))
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func (c *Core) exportBook(archive *tar.Writer, file bookFile) error {
	var content io.Reader = bytes.NewReader(file.content)
	if file.content == nil {
		opened, err := os.Open(c.path(file.name))
		if err != nil {
			return err
		}
		defer opened.Close()
		content = opened
	}
	if err := archive.WriteHeader(&tar.Header{Name: file.name, Size: file.size, Mode: 0o600}); err != nil {
		return err
	}
	_, err := io.CopyN(archive, content, file.size)
	return err
}

// Import implements journal.Machine. The old files go only once all the new ones have arrived.
func (c *Core) Import(r io.Reader) error {
	staging := c.path("state/import")
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for _, dir := range []string{filepath.Dir(historyFile), accountingDir, ledgerDir} {
		if err := os.MkdirAll(filepath.Join(staging, dir), 0o700); err != nil {
			return err
		}
	}
	if err := unpack(tar.NewReader(r), staging); err != nil {
		return err
	}
	c.files.Lock()
	defer c.files.Unlock()
	err := c.Close()
	for _, name := range []string{historyFile, accountingDir, ledgerDir} {
		err = errors.Join(err, os.RemoveAll(c.path(name)), os.Rename(filepath.Join(staging, name), c.path(name)))
	}
	return errors.Join(err, c.open())
}

func unpack(archive *tar.Reader, dir string) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !filepath.IsLocal(header.Name) {
			return &fs.PathError{Op: "import", Path: header.Name, Err: fs.ErrInvalid}
		}
		err = durable.Write(filepath.Join(dir, header.Name), func(w io.Writer) error {
			_, err := io.Copy(w, archive)
			return err
		})
		if err != nil {
			return err
		}
	}
}
