package pki

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"regexp"
	"strings"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// TokenPrefix begins every token, and holds the version of its format.
const TokenPrefix = "kerf1."

var laterToken = regexp.MustCompile(`^kerf[0-9]+\.[\w-]{64}`)

// Token is all that a host needs to join a cluster.
type Token struct {
	Servers   []string `cbor:"1,keyasint,omitempty"`
	Authority string   `cbor:"2,keyasint,omitempty"` // the Hash of the CA's certificate
	Role      string   `cbor:"3,keyasint,omitempty"`
	Secret    string   `cbor:"4,keyasint,omitempty"`
	// Origin is the Hash of the cluster's first CA, if that has been changed. By it a host knows a token of its own cluster.
	Origin string `cbor:"5,keyasint,omitempty"`
}

// String returns one word that needs no quoting in a shell.
func (t Token) String() string {
	data := wire.Encode(t)
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return TokenPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseToken reads a token, even one that a mail program has wrapped.
func ParseToken(text string) (Token, error) {
	var token Token
	word := strings.Join(strings.Fields(text), "")
	encoded, ok := strings.CutPrefix(word, TokenPrefix)
	if !ok && laterToken.MatchString(word) {
		return token, errors.New("the token was made by a newer Kerf: upgrade this host first")
	}
	if !ok {
		return token, errors.New(`a token begins with "` + TokenPrefix + `": make one with "kerf token" on a server`)
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) ||
		wire.Decode(data[:end], &token) != nil || len(token.Servers) == 0 {
		return Token{}, errors.New(`the token is damaged or cut short: copy it again, or make another with "kerf token"`)
	}
	return token, nil
}
