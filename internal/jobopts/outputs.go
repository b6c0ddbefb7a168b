package jobopts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/job"
)

// outputPath returns an absolute path, which ends in "/" if it is a folder.
func outputPath(typed string) (string, error) {
	if typed == "" {
		return "", fmt.Errorf("the path is empty; to discard the output, use %s", os.DevNull)
	}
	typed, _ = expandPath(typed)
	_, path := cutHost(typed)
	if home := os.Getenv("HOME"); home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	if !strings.HasPrefix(path, "/") {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		// Cleaning away ".." would be wrong after a symbolic link.
		path = strings.TrimSuffix(here, "/") + "/" + strings.TrimPrefix(path, "./")
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = strings.TrimSuffix(strings.TrimSuffix(path, "/."), "/") + "/"
	}
	return path, nil
}

// cutHost tells "host:/path" from a file such as "run-12:30.log".
func cutHost(typed string) (host, path string) {
	host, path, found := strings.Cut(typed, ":")
	if found && !strings.Contains(host, "/") && (strings.HasPrefix(path, "/") || isThisHost(host)) {
		return host, path
	}
	return "", typed
}

func isThisHost(host string) bool {
	self, _ := os.Hostname()
	return hostname.Same(host, "localhost") || hostname.Same(host, self)
}

// HostWarnings returns a warning if an option asks for output on another host.
func HostWarnings(option cmdline.Option) []string {
	if option.Name != "o" && option.Name != "e" {
		return nil
	}
	host, path := cutHost(option.Value)
	if host == "" || isThisHost(host) {
		return nil
	}
	return []string{fmt.Sprintf("-%s: no file is copied to %s; the job writes %s on its own first host", option.Name, host, path)}
}

// stream is a job's output or its errors.
type stream struct{ letter, other, attribute string }

// OutputWarnings says which of the settings will not put the output where they seem to. None is a refusal,
// since PBS takes them all, and a folder may exist only on compute hosts, or be made by an earlier job.
// A stream without a path goes to defaultFolder, which is "" if that is not known.
func OutputWarnings(settings []attr.Setting, defaultFolder string) []string {
	var warnings []string
	for _, s := range []stream{{"o", "e", "Output_Path"}, {"e", "o", "Error_Path"}} {
		warnings = append(warnings, s.warnings(settings, defaultFolder)...)
	}
	return slices.Compact(warnings)
}

func (s stream) warnings(settings []attr.Setting, defaultFolder string) []string {
	path := Value(settings, s.attribute)
	keep := strings.ToLower(Value(settings, "Keep_Files"))
	keptAtHome := strings.Contains(keep, s.letter) && !strings.Contains(keep, "d")
	switch {
	case strings.EqualFold(Value(settings, "Join_Path"), s.other+s.letter):
		return s.unusedWhenJoined(settings)
	case keptAtHome && path != "":
		return []string{fmt.Sprintf("-k %s puts the file in your home folder, so -%s has no effect; write -k %[1]sd, or leave -k out", keep, s.letter)}
	case keptAtHome:
		return nil
	case path != "":
		return unwritable(path)
	case defaultFolder != "":
		return unwritable(strings.TrimSuffix(defaultFolder, "/") + "/")
	}
	return nil
}

// unusedWhenJoined names the options that are about a stream which goes into the other's file.
func (s stream) unusedWhenJoined(settings []attr.Setting) (warnings []string) {
	warn := func(option string) {
		warnings = append(warnings, fmt.Sprintf("-j %s%s puts both streams in the file of -%[1]s, so %[3]s has no effect", s.other, s.letter, option))
	}
	path := Value(settings, s.attribute)
	sameAsOther := Value(settings, "Output_Path") == Value(settings, "Error_Path")
	if path != "" && path != os.DevNull && !sameAsOther {
		warn("-" + s.letter)
	}
	for _, option := range [][2]string{{"-k", "Keep_Files"}, {"-R", "Remove_Files"}} {
		if strings.EqualFold(Value(settings, option[1]), s.letter) {
			warn(option[0] + " " + s.letter)
		}
	}
	return warnings
}

// unwritable looks at a file, or at a folder if the path ends in "/".
func unwritable(path string) []string {
	folder, file := filepath.Split(path)
	if job.IsOwnPath(folder) || strings.Contains(folder, job.NameMark) {
		return nil // its name is not known yet
	}
	checked, err := path, unix.Access(path, unix.W_OK)
	if file == "" || errors.Is(err, fs.ErrNotExist) {
		checked, err = folder, unix.Access(folder, unix.W_OK|unix.X_OK)
	}
	if err == nil {
		return nil
	}
	return []string{fmt.Sprintf("cannot write output to %s from here: %v; the job will fail unless it can when it starts, so mend that or name another place with -o and -e", checked, err)}
}
