package server

import (
	"testing"

	"github.com/kerf-hpc/kerf/server/internal/members"
)

// afterRestore returns what becomes of a backup's registry in a folder that has seen others.
func afterRestore(t *testing.T, backup members.Registry, seen ...members.Registry) members.Registry {
	t.Helper()
	dir := t.TempDir()
	for _, registry := range seen {
		if err := keepRevokedList(dir, registry); err != nil {
			t.Fatal(err)
		}
	}
	list, err := loadRevokedList(dir)
	if err != nil {
		t.Fatal(err)
	}
	var change members.Change
	list.repeat(backup, &change)
	backup.Apply(change)
	return backup
}

func TestAHostThatMissedAChangeOfTheCAStaysOutAfterARestore(t *testing.T) {
	host, registry := members.Host{Name: "cn1", Role: members.Mom, Key: "key"}, stages()[1]
	registry.Apply(members.Change{Join: &host})
	during := registry.Clone()
	registry.Apply(members.Change{Finish: true, Bar: []members.Revoked{{Host: host, Round: registry.Changeover.Round, LeftOut: true}}})
	if restored := afterRestore(t, during, registry); restored.Role("cn1") != "" {
		t.Errorf("it is a member again: %+v", restored)
	}
}

func TestRevocationsOutlastTheRestoreOfAWrongBackup(t *testing.T) {
	host, registry := members.Host{Name: "cn1", Role: members.Mom, Key: "key"}, stages()[0]
	registry.Apply(members.Change{Join: &host})
	before := registry.Clone()
	registry.Apply(members.Change{Bar: []members.Revoked{{Host: host, Round: 1}}})
	another := members.Registry{Authority: members.Authority{Certificate: []byte("another")}}
	if restored := afterRestore(t, before, registry, another); restored.Role("cn1") != "" {
		t.Errorf("it is a member again: %+v", restored)
	}
}

func TestAServersTokenStaysWithdrawnThroughTwoRestores(t *testing.T) {
	host, registry := members.Host{Name: "b:1", Role: members.Server, Key: "key"}, stages()[0]
	registry.Apply(members.Change{Join: &host, Token: &members.Token{Hash: "token", Role: members.Server}})
	before := registry.Clone()
	registry.Apply(members.Change{Bar: []members.Revoked{{Host: host, Round: 1}}, DropTokens: []string{"token"}})
	once := afterRestore(t, before.Clone(), registry)
	if twice := afterRestore(t, before, registry, once); len(twice.Tokens) > 0 {
		t.Errorf("the token serves again: %+v", twice)
	}
}

func TestARevocationBetweenTwoRestoresOutlastsTheNewerBackup(t *testing.T) {
	host, old := members.Host{Name: "cn1", Role: members.Mom, Key: "key"}, stages()[0]
	old.Apply(members.Change{Join: &host})
	newer := old.Clone()
	newer.Apply(members.Change{Bar: []members.Revoked{{Host: members.Host{Name: "cn2", Key: "other"}, Round: 1}}})
	old.Apply(members.Change{Bar: []members.Revoked{{Host: host, Round: 1}}})
	restored := afterRestore(t, newer, old)
	if revoked, barred := restored.Bars("cn1", "key"); restored.Role("cn1") != "" || !barred || revoked.Round != 2 {
		t.Errorf("it is a member again, or the backup's tokens let it in: %+v", restored)
	}
}
