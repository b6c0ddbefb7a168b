package shepherd

import (
	"path/filepath"
	"slices"
	"strings"
)

// loginLine is what a login shell runs once it has read the profile. It gives way to
// the command, so that signals and the exit status are the command's alone.
func (s *shepherd) loginLine(command []string) string {
	quote, path := quoter(`'`, `'\''`), `PATH=BIN:"$PATH"; export PATH`
	switch filepath.Base(s.plan.Shell) {
	case "csh", "tcsh", "bsd-csh":
		quote, path = quoter(`'`, `'\''`, "!", `\!`, "\n", "\\\n"), `setenv PATH BIN:"$PATH"`
	case "fish":
		quote, path = quoter(`'`, `\'`, `\`, `\\`), `set -gx PATH BIN $PATH`
	}
	line := strings.Replace(path, "BIN", quote(s.plan.Bin), 1)
	if len(command) > 0 {
		line += "; exec"
	}
	for _, word := range command {
		line += " " + quote(word)
	}
	return line
}

func quoter(escapes ...string) func(string) string {
	replacer := strings.NewReplacer(escapes...)
	return func(word string) string { return "'" + replacer.Replace(word) + "'" }
}

func (s *shepherd) loginName() string { return "-" + filepath.Base(s.plan.Shell) }

// bashProfile reads what a login shell reads. An interactive bash keeps the functions and
// aliases of its profile this way, which it would lose if one shell gave way to a second.
const bashProfile = `logout() { exit "$@"; }
if [ -r /etc/profile ]; then . /etc/profile; fi
if [ -r ~/.bash_profile ]; then . ~/.bash_profile
elif [ -r ~/.bash_login ]; then . ~/.bash_login
elif [ -r ~/.profile ]; then . ~/.profile; fi
`

// loginArgs returns the arguments of a login shell whose input is the user's.
func (s *shepherd) loginArgs(command []string, terminal bool) ([]string, error) {
	if len(command) > 0 {
		return []string{s.loginName(), "-c", s.loginLine(command)}, nil
	}
	if !terminal || filepath.Base(s.plan.Shell) != "bash" {
		return s.loginArgs([]string{s.plan.Shell}, terminal)
	}
	path := filepath.Join(s.plan.Folder, "profile")
	err := s.asUser(func() error { return writeOnce(path, []byte(bashProfile+s.loginLine(nil)+"\n")) })
	return []string{"bash", "--rcfile", path, "-i"}, err
}

// Merge joins lists of NAME=value. The last value of a name wins.
func Merge(lists ...[]string) []string {
	var merged []string
	position := map[string]int{}
	for _, variable := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(variable, "=")
		if i, seen := position[name]; seen {
			merged[i] = variable
		} else {
			position[name] = len(merged)
			merged = append(merged, variable)
		}
	}
	return merged
}

// Lookup returns the last value of a name in a list of NAME=value.
func Lookup(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
