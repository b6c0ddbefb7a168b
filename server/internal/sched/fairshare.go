package sched

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

const (
	// wholeHost is the unit of a rate: usage is counted in seconds of 1/65,536 of a host.
	wholeHost = 1 << 16
	// fullFactor is the factor of one who has used nothing. A senior gains as much in fairshare.age_limit.
	fullFactor = 1 << 32
	// advance is the seconds that running work is charged ahead, so that one user cannot take an empty cluster in one pass.
	advance = 600
)

// meter is a decaying sum of past use. It changes only when its rate does, so a replay gives the same figures.
type meter struct {
	usage int64 // as of at
	at    int64
	rate  int64
}

// share is one user's standing within one account.
type share struct {
	shareKey
	meter
	account  *account // nil for none
	factor   int64
	runtimes [2]int64 // of the last jobs that finished, the latest first
	lines    []*line
	runs     int
}

type shareKey struct{ user, accountName string }

type account struct {
	meter
	name    string
	members []*share
	active  int64 // the shares of the members who had work at the last ranking
}

type fairshare struct {
	accountShares, userShares map[string]int64
	halfLife                  int64
	shares                    map[shareKey]*share
	accounts                  map[string]*account
	ranked                    int64 // when factors were last refreshed
	typical                   int64 // the load whose factor is a half
}

func newFairshare() fairshare {
	return fairshare{
		accountShares: map[string]int64{}, userShares: map[string]int64{},
		shares: map[shareKey]*share{}, accounts: map[string]*account{}, halfLife: 1, typical: advance * wholeHost,
	}
}

// decays[i][n] is 2^(-n/1024^(i+1)) in units of 2^-60. It is made of square roots, which every machine rounds alike.
var decays = func() (tables [3][1024]int64) {
	root := 0.5
	for i := range tables {
		tables[i][0] = 1 << 60
		for bit := 512; bit > 0; bit /= 2 {
			root = math.Sqrt(root)
			for n := 0; n < 1024; n += 2 * bit {
				tables[i][n+bit] = mulDiv(tables[i][n], int64(root*(1<<60)), 1<<60)
			}
		}
	}
	return tables
}()

// remains returns the part of any usage that is left after some seconds, in units of 2^-60.
func (f *fairshare) remains(seconds int64) int64 {
	fraction := mulDiv(seconds%f.halfLife, 1<<30, f.halfLife)
	left := mulDiv(decays[0][fraction>>20], decays[1][fraction>>10%1024], 1<<60)
	return mulDiv(left, decays[2][fraction%1024], 1<<60) >> (seconds / f.halfLife)
}

// accrued returns what is left, at their end, of so many seconds at a rate.
func (f *fairshare) accrued(rate, remains int64) int64 {
	const perLn2 = 1_442_695_041 // in billionths
	return mulDiv(mulDiv(mulDiv(rate, f.halfLife, 1), perLn2, 1e9), 1<<60-remains, 1<<60)
}

func (f *fairshare) read(m *meter, now int64) int64 {
	if now <= m.at {
		return m.usage
	}
	remains := f.remains(now - m.at)
	return min(unlimited, mulDiv(m.usage, remains, 1<<60)+f.accrued(m.rate, remains))
}

func (f *fairshare) settle(m *meter, now int64) {
	m.usage, m.at = f.read(m, now), max(now, m.at)
}

func (f *fairshare) setHalfLife(now, halfLife int64) {
	for _, s := range f.shares {
		f.settle(&s.meter, now)
	}
	for _, a := range f.accounts {
		f.settle(&a.meter, now)
	}
	f.halfLife = max(1, halfLife)
}

// shareOf ignores an account that is not defined, or a new label would buy a clean record.
func (f *fairshare) shareOf(now int64, user, accountName string) *share {
	if _, defined := f.accountShares[accountName]; !defined {
		accountName = ""
	}
	key := shareKey{user, accountName}
	s := f.shares[key]
	if s == nil {
		s = &share{shareKey: key}
		f.shares[key] = s
		if accountName != "" {
			s.account = cmp.Or(f.accounts[accountName], &account{name: accountName})
			f.accounts[accountName], s.account.members = s.account, append(s.account.members, s)
		}
	}
	if len(s.lines) == 0 {
		s.factor = f.factor(f.load(s, now))
	}
	return s
}

// charge changes the rate at which a share is used.
func (f *fairshare) charge(now int64, s *share, rate int64) {
	f.settle(&s.meter, now)
	s.rate += rate
	s.factor = f.factor(f.load(s, now))
	if s.account == nil {
		return
	}
	f.settle(&s.account.meter, now)
	s.account.rate += rate
	for _, member := range s.account.members {
		if len(member.lines) > 0 {
			member.factor = f.factor(f.load(member, now))
		}
	}
}

// payer is the part of a run or a reservation that is charged to a share.
type payer struct {
	share *share
	rate  int64
}

// enrol has a payer charged to the share of a job's user and account, in place of any other.
func (f *fairshare) enrol(now int64, p *payer, spec *job.Spec) {
	share := f.shareOf(now, spec.User, spec.Account)
	if share == p.share {
		return
	}
	if p.share != nil {
		f.discharge(now, p)
		f.charge(now, share, p.rate)
	}
	p.share = share
	share.runs++
}

func (f *fairshare) discharge(now int64, p *payer) {
	p.share.runs--
	f.charge(now, p.share, -p.rate)
}

func (f *fairshare) setRate(now int64, p *payer, rate int64) {
	if rate != p.rate {
		f.charge(now, p.share, rate-p.rate)
		p.rate = rate
	}
}

// rateOf adds up the largest part that each footprint is of its host.
func rateOf(prints []footprint) (rate int64) {
	for i := range prints {
		rate += dominantShare(prints[i].total, prints[i].host.total)
	}
	return rate
}

func sharesOf(table map[string]int64, name string) int64 { return max(1, table[name]) }

// load is usage for each share. In an account it is half the account's, and half what the account's would be
// if all its active members used as much as this one.
func (f *fairshare) load(s *share, now int64) int64 {
	own, shares := f.read(&s.meter, now)+s.rate*advance, sharesOf(f.userShares, s.user)
	if s.account == nil {
		return own / shares
	}
	together := f.read(&s.account.meter, now) + s.account.rate*advance
	return (together/2 + mulDiv(own, max(s.account.active, shares), 2*shares)) / sharesOf(f.accountShares, s.accountName)
}

func (f *fairshare) factor(load int64) int64 { return mulDiv(fullFactor, f.typical, f.typical+load) }

// refresh recomputes the factors of all who have waiting jobs.
func (f *fairshare) refresh(now int64, lines []*line) {
	var active []*share
	for _, l := range lines {
		if len(l.lanes) > 0 && l.share.lines[0] == l {
			active = append(active, l.share)
			if l.share.account != nil {
				l.share.account.active = 0
			}
		}
	}
	for _, s := range active {
		if s.account != nil {
			s.account.active += sharesOf(f.userShares, s.user)
		}
	}
	loads, mean := make([]int64, len(active)), int64(0)
	for i, s := range active {
		loads[i] = f.load(s, now)
		mean += loads[i] / int64(len(active))
	}
	if len(active) > 0 {
		f.typical = max(mean, wholeHost)
	}
	for i, s := range active {
		s.factor = f.factor(loads[i])
	}
}

// forget drops the shares of users who have long been away.
func (f *fairshare) forget(now int64) {
	maps.DeleteFunc(f.shares, func(_ shareKey, s *share) bool {
		gone := len(s.lines) == 0 && s.runs == 0 && now-s.at > max(60*f.halfLife, 365*24*3600)
		if gone && s.account != nil {
			s.account.members = without(s.account.members, s)
		}
		return gone
	})
}

// closeAccount forgets a deleted account, as a snapshot does. Its jobs and runs must have moved to other shares.
func (f *fairshare) closeAccount(name string) {
	if a := f.accounts[name]; a != nil {
		for _, member := range a.members {
			delete(f.shares, member.shareKey)
		}
		delete(f.accounts, name)
	}
}

// predict guesses a job's runtime from its user's last two.
func (s *share) predict(walltime int64) int64 {
	if s.runtimes[0] == 0 {
		return walltime
	}
	return min(walltime, (s.runtimes[0]+cmp.Or(s.runtimes[1], s.runtimes[0]))/2)
}

// dominantShare returns the largest part that some resources are of a host's.
func dominantShare(some, host amount) (part int64) {
	for _, d := range dimensions {
		if *host.of(d) > 0 {
			part = max(part, mulDiv(*some.of(d), wholeHost, *host.of(d)))
		}
	}
	return part
}

// Seed adds use from before this server's time. It is charged as a part of the largest host.
func (s *Scheduler) Seed(now int64, user, account string, used selectspec.Resources, seconds, ended int64) {
	s.prepare()
	f := &s.fairshare
	usage := mulDiv(mulDiv(dominantShare(amountOf(used), s.largest), seconds, 1), f.remains(max(0, now-ended)), 1<<60)
	share := f.shareOf(now, user, account)
	f.charge(now, share, 0)
	share.usage = min(unlimited, share.usage+usage)
	if share.account != nil {
		share.account.usage = min(unlimited, share.account.usage+usage)
	}
	f.charge(now, share, 0)
	s.settled = false
}

// Shares returns everybody's standing, by account and then user.
func (s *Scheduler) Shares(now int64) []Share {
	f := &s.fairshare
	var list []Share
	add := func(account, user string, shares int64, m *meter, load int64) {
		list = append(list, Share{account, user, shares, f.read(m, now) / wholeHost, mulDiv(f.factor(load), MaxFactor, fullFactor)})
	}
	for name := range f.accountShares {
		a, shares := cmp.Or(f.accounts[name], &account{}), sharesOf(f.accountShares, name)
		add(name, "", shares, &a.meter, (f.read(&a.meter, now)+a.rate*advance)/shares)
	}
	for _, share := range f.shares {
		add(share.accountName, share.user, sharesOf(f.userShares, share.user), &share.meter, f.load(share, now))
	}
	slices.SortFunc(list, func(a, b Share) int { return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.User, b.User)) })
	return list
}
