package selectspec

import (
	"slices"
	"strings"
)

// Arrangement says how chunks are spread over hosts.
type Arrangement uint8

// The arrangements of a place.
const (
	Unarranged Arrangement = iota // the place names none, which means Free
	Free                          // anywhere
	Pack                          // all on one host
	Scatter                       // a host for each chunk
	VScatter                      // no two chunks on one vnode
)

// Sharing says what a job keeps from other jobs.
type Sharing uint8

// The sharing modes of a place.
const (
	DefaultSharing Sharing = iota // the place names none, which means Shared
	Shared                        // only what the chunks ask for
	Excl                          // whole vnodes
	ExclHost                      // whole hosts
)

var (
	arrangements = []string{"", "free", "pack", "scatter", "vscatter"}
	sharings     = []string{"", "shared", "excl", "exclhost"}
)

// Place is the value of "-l place=". The zero value is a job that gave none.
type Place struct {
	Arrangement Arrangement `cbor:"1,keyasint,omitempty"`
	Sharing     Sharing     `cbor:"2,keyasint,omitempty"`
	// Group names a host resource that has one value on all the job's hosts.
	Group string `cbor:"3,keyasint,omitempty"`
}

// ParsePlace reads "arrangement:sharing:group=RES", whose parts are optional and in any order.
func ParsePlace(text string, known Catalogue) (Place, error) {
	var place Place
	for word := range words(text, 0, ':') {
		lower := strings.ToLower(word.text)
		arrangement, sharing := slices.Index(arrangements, lower), slices.Index(sharings, lower)
		switch {
		case lower == "":
			return Place{}, word.fail(text, "a part of the place is empty; remove the extra \":\"")
		case arrangement > 0 && place.Arrangement == Unarranged:
			place.Arrangement = Arrangement(arrangement)
		case arrangement > 0:
			return Place{}, word.fail(text, "give only one of free, pack, scatter and vscatter")
		case sharing > 0 && place.Sharing == DefaultSharing:
			place.Sharing = Sharing(sharing)
		case sharing > 0:
			return Place{}, word.fail(text, "give only one of shared, excl and exclhost")
		case strings.HasPrefix(lower, "group=") && place.Group == "":
			def, err := known.Find(strings.TrimSpace(word.text[len("group="):]))
			if err != nil {
				return Place{}, word.fail(text, err.Error())
			}
			if !def.PerChunk || def.Consumable {
				return Place{}, word.fail(text, "group= takes a resource that labels hosts, such as host")
			}
			place.Group = def.Name
		default:
			all := slices.Concat(arrangements[1:], sharings[1:])
			return Place{}, word.fail(text, "not a placement"+Suggest(lower, all)+
				"; use free, pack, scatter or vscatter, then shared, excl or exclhost, then one group=RESOURCE")
		}
	}
	return place, nil
}

func (p Place) String() string {
	parts := []string{arrangements[p.Arrangement], sharings[p.Sharing]}
	if p.Group != "" {
		parts = append(parts, "group="+p.Group)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ":")
}
