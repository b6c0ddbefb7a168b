// Package sched decides which job runs where and when. It has no clock, I/O or goroutine.
package sched

import (
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

type Scheduler struct{}
type Saved struct{}

func New() *Scheduler                                                         { return &Scheduler{} }
func Check(Policy, []Host) error                                              { return nil }
func (s *Scheduler) Configure(now int64, p Policy)                            {}
func (s *Scheduler) SetHost(now int64, h Host)                                {}
func (s *Scheduler) RemoveHost(now int64, name string)                        {}
func (s *Scheduler) Round(c Choice) selectspec.Select                         { return c.Spec.Select }
func (s *Scheduler) Admit(c Choice) error                                     { return nil }
func (s *Scheduler) Enqueue(now int64, j Job)                                 {}
func (s *Scheduler) Dequeue(now int64, id job.ID)                             {}
func (s *Scheduler) Pass(now int64) Plan                                      { return nil }
func (s *Scheduler) Replay(now int64, plan Plan)                              {}
func (s *Scheduler) Force(now int64, id job.ID, where []string) (Plan, error) { return nil, nil }
func (s *Scheduler) Adopt(now int64, j Job, choice int, placement vnode.Placement, started int64, paused bool) {
}
func (s *Scheduler) Release(now int64, id job.ID, finished bool)                        {}
func (s *Scheduler) Retime(now int64, id job.ID, walltime int64)                        {}
func (s *Scheduler) Pause(now int64, id job.ID, paused bool) error                      { return nil }
func (s *Scheduler) Tick(now int64)                                                     {}
func (s *Scheduler) WakeAt() int64                                                      { return 0 }
func (s *Scheduler) Save() Saved                                                        { return Saved{} }
func (s *Scheduler) Load(now int64, saved Saved)                                        {}
func (s *Scheduler) FindRoom(now int64, r Reservation) (vnode.Placement, error)         { return nil, nil }
func (s *Scheduler) SetReservation(now int64, r Reservation)                            {}
func (s *Scheduler) RemoveReservation(now int64, id string)                             {}
func (s *Scheduler) Reason(now int64, id job.ID) (comment string, estimatedStart int64) { return "", 0 }
func (s *Scheduler) WouldStart(now int64, j Job) bool                                   { return false }
func (s *Scheduler) Blocked(now int64, id job.ID) bool                                  { return false }
func (s *Scheduler) GPUs(now int64) []GPUCount                                          { return nil }
func (s *Scheduler) Shares(now int64) []Share                                           { return nil }
func (s *Scheduler) Seed(now int64, user, account string, used selectspec.Resources, seconds, ended int64) {
}
func (s *Scheduler) Bookings() []Booking { return nil }
