// Package bus names the NATS subjects. Every subject holds one host's name, so
// NATS can confine a host to its own, and the server reads the sender from it.
package bus

import (
	"net/url"
	"strings"
)

// Subject is a family of subjects, one for each host.
type Subject string

// A host publishes on Ask, Report and Answer, and subscribes to the others.
const (
	Ask     Subject = "ask"     // a user's request: api.Forwarded, answered with api.Reply
	Inbox   Subject = "inbox"   // the prefix of a host's reply subjects
	Report  Subject = "report"  // momapi.Report
	Command Subject = "command" // momapi.Command
	Call    Subject = "call"    // momapi.Call, answered with api.Reply
	Answer  Subject = "answer"  // the prefix of the reply subjects of Call
)

// What daemons ask for themselves, each answered with an api.Reply under the host's Inbox.
const (
	Join   Subject = "join"   // for a certificate; the only subject open to a host without one
	Roster Subject = "roster" // for the list of servers, of any server
	Ping   Subject = "ping"   // of the leader
)

// The next three carry a word or nothing, and no version: a message of another form must take a new subject.

// Servers tells every host to ask for the roster, since the servers or the CA have changed.
const Servers = "servers"

// Elsewhere carries the name of a broker whose hosts should try another.
const Elsewhere = "elsewhere"

// LogLevel carries the server's log_level, as text, when it changes.
const LogLevel = "loglevel"

// Leader carries a momapi.Command from each new leader to every host.
const Leader = "leader"

// For returns the subject of one host.
func (s Subject) For(host string) string {
	return string(s) + "." + strings.ReplaceAll(url.QueryEscape(host), ".", "%2E")
}

// All returns the wildcard that matches every host's subject.
func (s Subject) All() string { return string(s) + ".*" }

// Host returns the host that a subject, or a subject beneath it, belongs to.
func Host(subject string) string {
	_, rest, _ := strings.Cut(subject, ".")
	token, _, _ := strings.Cut(rest, ".")
	host, _ := url.QueryUnescape(token)
	return host
}

// MayReply reports whether reply lies in the Inbox of the host that sent on subject. NATS lets a
// sender name any reply subject, so a server that skipped this could be made to write to another host.
func MayReply(subject, reply string) bool {
	return strings.HasPrefix(reply, Inbox.For(Host(subject))+".")
}
