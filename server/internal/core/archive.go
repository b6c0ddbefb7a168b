package core

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/history"
)

const (
	ledgerDir = accountingDir + "-ledger"
	// The ledger's bookmark is replaced, not appended to, so files this small are read at once.
	smallFile = 4096
	// damageRecord is in the tar header of a history that is not whole, and says so in words.
	damageRecord = "KERF.damage"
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
	err = c.history.Copy(func(size int64, content io.WriterTo, damage error) error {
		header := &tar.Header{Name: historyFile, Size: size, Mode: 0o600}
		if fault, ok := errors.AsType[*durable.Fault](damage); ok {
			c.log.Error("copying a job history that is not whole", "err", damage)
			header.PAXRecords = map[string]string{damageRecord: strings.ReplaceAll(fault.What, "\x00", "")}
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := content.WriteTo(archive)
		return err
	})
	if err != nil {
		return err
	}
	for _, file := range books {
		if err := c.exportBook(archive, file); err != nil {
			return err
		}
	}
	return archive.Close()
}

// DamageIn reads the start of an Export, and returns what is wrong with the history in it, as durable.Fault.What, or "".
func DamageIn(export io.Reader) (string, error) {
	header, err := tar.NewReader(export).Next()
	if err != nil {
		return "", err
	}
	return header.PAXRecords[damageRecord], nil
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
			return nil, durable.Unreadable(c.path(dir), err)
		}
		for _, entry := range entries {
			file := bookFile{name: filepath.Join(dir, entry.Name())}
			info, err := os.Stat(c.path(file.name)) // a site may have put a link in place of a day
			if err != nil || !info.Mode().IsRegular() || strings.Contains(file.name, durable.AsideMark) {
				continue // if it should be a day, accounting.Check tells
			}
			file.size = info.Size()
			if file.size <= smallFile {
				if file.content, err = os.ReadFile(c.path(file.name)); err != nil {
					return nil, durable.Unreadable(c.path(file.name), err)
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
			return durable.Unreadable(c.path(file.name), err)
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
	if err := Unpack(r, staging); err != nil {
		return err
	}
	// A peer's copy that is not whole must not take the place of what may be the last good one.
	discard := os.RemoveAll
	if history.Check(HistoryPath(staging), 0) != nil || len(accounting.Check(AccountingPath(staging))) > 0 {
		discard = c.keepAside
	}
	c.files.Lock()
	defer c.files.Unlock()
	err := c.Close()
	for _, name := range []string{historyFile, accountingDir, ledgerDir} {
		err = errors.Join(err, discard(c.path(name)), durable.Rename(filepath.Join(staging, name), c.path(name)))
	}
	return errors.Join(err, c.open())
}

func (c *Core) keepAside(path string) error {
	entries, _ := os.ReadDir(path)
	if info, err := os.Stat(path); err != nil || info.IsDir() && len(entries) == 0 {
		return os.RemoveAll(path)
	}
	kept := durable.UnusedName(path + ".before-copy-")
	c.log.Warn("the copy is not whole, so the file that it replaces is kept", "kept", kept)
	return os.Rename(path, kept)
}

// Unpack lays the files of an Export out in a folder, as they lie in a server's.
func Unpack(export io.Reader, dir string) error {
	for _, part := range []string{filepath.Dir(historyFile), accountingDir, ledgerDir} {
		if err := os.MkdirAll(filepath.Join(dir, part), 0o700); err != nil {
			return err
		}
	}
	for archive := tar.NewReader(export); ; {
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
