package pki

import (
	"reflect"
	"strings"
	"testing"
)

var sample = Token{Servers: []string{"head:15001", "[::1]:15001"}, Authority: Hash(nil), Role: "mom", Secret: "SECRET"}

func TestAWrappedTokenIsRead(t *testing.T) {
	text := sample.String()
	got, err := ParseToken("  " + text[:40] + "\r\n " + text[40:] + "\n")
	if err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestADamagedTokenIsRefused(t *testing.T) {
	text := sample.String()
	for i := range text {
		for _, damaged := range []string{text[:i], text[:i] + string(text[i]^1) + text[i+1:]} {
			if _, err := ParseToken(damaged); err == nil {
				t.Errorf("%s passes", damaged)
			}
		}
	}
}

func TestALaterTokenIsRefusedAsSuch(t *testing.T) {
	_, err := ParseToken(strings.Replace(sample.String(), TokenPrefix, "kerf2.", 1))
	if err == nil || !strings.Contains(err.Error(), "newer Kerf") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(sample.String())
	f.Add(TokenPrefix + "AAAA")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		if again, err := ParseToken(token.String()); err != nil || !reflect.DeepEqual(again, token) {
			t.Errorf("%+v became %+v, %v", token, again, err)
		}
	})
}
