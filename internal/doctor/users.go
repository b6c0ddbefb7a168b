package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/account"
)

// slowLookup is what users notice, since their first command and each job's start wait for it.
const slowLookup = 2 * time.Second

func (h *host) checkUsers(_ context.Context, r *report) {
	uid := os.Geteuid()
	h.checkUser(r, "user "+strconv.Itoa(uid), func() (*account.User, error) { return account.LookupUID(uint32(uid)) })
	for _, name := range h.Users {
		h.checkUser(r, strconv.Quote(name), func() (*account.User, error) { return account.Lookup(name) })
	}
}

func (h *host) checkUser(r *report, who string, lookup func() (*account.User, error)) {
	began := time.Now()
	user, err := lookup()
	switch took := time.Since(began); {
	case errors.Is(err, account.ErrUnknown):
		r.fail(who+" is not known here", "add the account, or check /etc/nsswitch.conf and SSSD or LDAP")
		return
	case err != nil:
		r.fail(err.Error(), `make "getent passwd NAME" work: check /etc/nsswitch.conf and SSSD or LDAP`)
		return
	case took > slowLookup:
		r.warn(fmt.Sprintf("looking up %s took %v", user.Name, took.Round(100*time.Millisecond)), "cache the name service, with SSSD or nscd")
	default:
		r.ok("%s is user %d, in the groups %.200s", user.Name, user.UID, strings.Join(user.Groups, ", "))
	}
	if h.noJobsBecause() != "" {
		return
	}
	if _, err := os.Stat(user.Home); errors.Is(err, fs.ErrNotExist) {
		r.fail(fmt.Sprintf("%s has no home folder %s, where jobs start", user.Name, user.Home), "mount or make it")
	}
	shell := cmp.Or(user.Shell, "/bin/sh")
	if _, err := exec.LookPath(shell); err != nil || filepath.Base(shell) == "nologin" || filepath.Base(shell) == "false" {
		r.fail(fmt.Sprintf("%s has the shell %s, which cannot start jobs here", user.Name, shell), `install it, or change it with "chsh"`)
	}
}
