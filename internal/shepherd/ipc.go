package shepherd

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// arrangeIPC readies the namespace that holds the job's System V objects and POSIX message queues.
func (s *shepherd) arrangeIPC() error {
	view := s.plan.View
	if !view.OwnIPC {
		return nil
	}
	for path, value := range view.IPCLimits {
		_ = os.WriteFile(path, []byte(value), 0) // a container may forbid it, which leaves the kernel's default
	}
	// The host's mount would still lead to the host's queues.
	mountQueues := func() error {
		return mountIfThere("mqueue", "/dev/mqueue", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	}
	if view.SharedIPC == "" {
		return mountQueues()
	}
	// The first shepherd to make the link lends its namespace to all. If that one has failed, so has the job.
	_ = os.Symlink(fmt.Sprintf("/proc/%d/ns/ipc", os.Getpid()), view.SharedIPC)
	s.sharedIPC, _ = os.Open(view.SharedIPC)
	return onSpareThread(func() error {
		err := s.enterSharedIPC()
		if err != nil {
			return err
		}
		return mountQueues()
	})
}

// enterSharedIPC changes the calling thread alone.
func (s *shepherd) enterSharedIPC() error {
	if s.sharedIPC == nil {
		return nil
	}
	return os.NewSyscallError("setns", unix.Setns(int(s.sharedIPC.Fd()), unix.CLONE_NEWIPC))
}

// freeSharedMemory comes before the job's end is told. The shepherd's exit would free it too, but many
// gigabytes take seconds, by when the next job has been given that memory.
func (v View) freeSharedMemory() {
	if !v.OwnIPC {
		return
	}
	var shm unix.Statfs_t
	if unix.Statfs(shmFolder, &shm) == nil && shm.Bfree < shm.Blocks {
		_ = unix.Unmount(shmFolder, unix.MNT_DETACH)
	}
	// In the job's namespace, this removes every System V segment whose processes have gone.
	_ = os.WriteFile("/proc/sys/kernel/shm_rmid_forced", []byte("1"), 0)
}
