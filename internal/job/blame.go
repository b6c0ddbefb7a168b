package job

import "fmt"

// Panic is a panic that came while one job was being worked on.
type Panic struct {
	Job   ID
	Cause any
}

func (p Panic) String() string { return fmt.Sprintf("job %s: %v", p.Job, p.Cause) }

// Blame, when it is deferred, makes a panic name a job. The innermost call wins.
func Blame(id ID) {
	switch cause := recover().(type) {
	case nil:
	case Panic:
		panic(cause)
	default:
		panic(Panic{id, cause})
	}
}
