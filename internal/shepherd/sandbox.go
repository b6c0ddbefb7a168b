package shepherd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// firstHostsMark is on a sandbox that the job's first host uses. Hosts that share the home folder share the
// sandbox, and the others end at once while the script may still be saving its work from there.
const firstHostsMark = fs.ModeSticky

// makeSandbox runs as the user.
func (s *shepherd) makeSandbox() error {
	err := os.Mkdir(s.plan.Sandbox, 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot make the sandbox: %w", err)
	}
	if s.plan.Main != nil {
		_ = os.Chmod(s.plan.Sandbox, 0o700|firstHostsMark) // not every file system has modes
	}
	return nil
}

// removeSandbox runs as the user.
func (s *shepherd) removeSandbox() error {
	sandbox, err := os.Open(s.plan.Sandbox) // unlike Stat, this makes NFS ask its server
	if err == nil {
		defer sandbox.Close()
		info, err := sandbox.Stat()
		if err == nil && s.plan.Main == nil && info.Mode()&firstHostsMark != 0 {
			return nil
		}
	}
	return RemoveTree(s.plan.Sandbox)
}
