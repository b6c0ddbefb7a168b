package cgroup

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// jobsUnit holds the jobs of a daemon that runs as one of Kerf's systemd units. When systemd starts a unit again,
// it resets the controllers of the unit's group, so jobs must lie in a unit that is never restarted.
const jobsUnit = "kerf-jobs.service"

// homeOfJobs returns the folder of jobsUnit in place of that of a daemon's unit, and any other folder as it is.
func homeOfJobs(dir string) string {
	if unit := filepath.Base(dir); unit != "kerf-mom.service" && unit != "kerf-up.service" {
		return dir
	}
	if jobs := filepath.Join(filepath.Dir(dir), jobsUnit); unix.Access(jobs, unix.F_OK) == nil {
		return jobs
	}
	return dir
}

// JoinJobsUnit moves the caller from a daemon's unit to jobsUnit, in the hierarchies by which systemd
// tells units apart too. Outside such a unit it does nothing.
func JoinJobsUnit() error {
	memberships := read("/proc/self", "cgroup")
	if !strings.Contains(memberships, ".service") {
		return nil
	}
	mounts := read("/proc/self", "mountinfo")
	for line := range strings.SplitSeq(memberships, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 {
			continue
		}
		mount := filepath.Join(mountPoint, strings.TrimPrefix(fields[1], "name="))
		if hybrid := filepath.Join(mountPoint, "unified"); mount == mountPoint && unix.Access(hybrid, unix.F_OK) == nil {
			mount = hybrid
		}
		own := locate(mounts, mount, fields[2])
		jobs := homeOfJobs(own)
		if jobs == own {
			continue
		}
		if mount == mountPoint {
			jobs = filepath.Join(jobs, leaf)
			_ = os.Mkdir(jobs, 0o755) // it is usually there, and the write tells if it is not
		}
		if err := write(jobs, "cgroup.procs", "0"); err != nil {
			return err
		}
	}
	return nil
}
