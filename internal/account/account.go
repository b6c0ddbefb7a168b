// Package account looks users up through NSS, so that LDAP and SSSD sites work
// although Kerf is linked statically.
package account

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	timeout     = 10 * time.Second
	lifetime    = 30 * time.Second
	nothingSeen = 2 // getent's exit status for a key that it does not know
)

// ErrUnknown means that the name service answered, and has no such user.
var ErrUnknown = errors.New("no such user")

// User is an account. It is shared, and must not be changed.
type User struct {
	Name     string
	UID, GID uint32
	Home     string
	Shell    string
	GIDs     []uint32 // the primary group first
	Groups   []string // their names, or the number of one that has none
}

type entry struct {
	get   func() (*User, error)
	since time.Time
}

var cache = struct {
	sync.Mutex
	entries map[string]*entry
}{entries: map[string]*entry{}}

// Lookup finds a user by name.
func Lookup(name string) (*User, error) {
	user, err := cached(name)
	if err == nil && user.Name != name && strconv.Itoa(int(user.UID)) == name {
		return nil, fmt.Errorf("%w: %q", ErrUnknown, name)
	}
	return user, err
}

// LookupUID finds a user by number.
func LookupUID(uid uint32) (*User, error) { return cached(strconv.FormatUint(uint64(uid), 10)) }

// cached lets all who ask at once share one query. Failures are not remembered.
func cached(key string) (*User, error) {
	cache.Lock()
	found := cache.entries[key]
	if found == nil || time.Since(found.since) > lifetime {
		found = &entry{sync.OnceValues(func() (*User, error) { return query(key) }), time.Now()}
		cache.entries[key] = found
	}
	cache.Unlock()
	user, err := found.get()
	if err != nil {
		cache.Lock()
		delete(cache.entries, key)
		cache.Unlock()
	}
	return user, err
}

func query(key string) (*User, error) {
	line, err := getent("passwd", key)
	if err != nil {
		return nil, err
	}
	fields := strings.Split(strings.TrimSuffix(line, "\n"), ":")
	if len(fields) != 7 {
		return nil, fmt.Errorf("%w: %q", ErrUnknown, key)
	}
	ids, err := numbers(fields[2:4])
	if err != nil {
		return nil, err
	}
	user := &User{Name: fields[0], UID: ids[0], GID: ids[1], Home: fields[5], Shell: fields[6], GIDs: ids[1:]}
	// Whoever starts a daemon may have moved their own home, as containers and tests do.
	if home := os.Getenv("HOME"); int(user.UID) == os.Geteuid() && strings.HasPrefix(home, "/") {
		user.Home = home
	}
	return user, user.findGroups()
}

func (u *User) findGroups() error {
	line, err := getent("initgroups", u.Name)
	if err != nil {
		return err
	}
	gids, err := numbers(strings.Fields(strings.TrimPrefix(line, u.Name)))
	if err != nil {
		return err
	}
	u.GIDs = append(u.GIDs, slices.DeleteFunc(gids, func(gid uint32) bool { return gid == u.GID })...)
	for _, gid := range u.GIDs {
		u.Groups = append(u.Groups, strconv.FormatUint(uint64(gid), 10))
	}
	lines, err := getent("group", u.Groups...)
	for line := range strings.Lines(lines) {
		if fields := strings.Split(line, ":"); len(fields) > 2 {
			if i := slices.Index(u.Groups, fields[2]); i >= 0 {
				u.Groups[i] = fields[0]
			}
		}
	}
	return err
}

func numbers(words []string) ([]uint32, error) {
	ids := make([]uint32, len(words))
	for i, word := range words {
		id, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("getent gave %q where an id belongs", word)
		}
		ids[i] = uint32(id)
	}
	return ids, nil
}

// getent returns the entries of those keys that exist.
func getent(database string, keys ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/usr/bin/getent", append([]string{"--", database}, keys...)...)
	command.WaitDelay = time.Second
	output, err := command.Output()
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("the name service did not answer about %q within %s", keys[0], timeout)
	case err != nil && command.ProcessState.ExitCode() != nothingSeen:
		return "", fmt.Errorf("getent %s %q: %w", database, keys[0], err)
	}
	return string(output), nil
}
