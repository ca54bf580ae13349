package masks

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
)

// What one sandbox or holder can have. No guest takes more bytes, and each value adds to the time that a start takes.
const (
	maxValues = 10_000
	maxBytes  = 2 << 20
)

// A value is one that a secret has or once had.
type value struct{ name, text string }

type set map[value]bool

func setOf(secrets []guestapi.Secret) set {
	s := set{}
	for _, secret := range secrets {
		s[value{secret.Name, string(secret.Value)}] = true
	}
	return s
}

// secrets returns the values with no variables, so that a guest only masks them.
// They are guarded, since its commands were not given them.
func (s set) secrets() []guestapi.Secret {
	secrets := make([]guestapi.Secret, 0, len(s))
	for v := range s {
		masked := mask.Secret{Name: v.name, Value: []byte(v.text), Guarded: true}
		secrets = append(secrets, guestapi.Secret{Secret: masked})
	}
	return secrets
}

func (s set) without(other set) set {
	rest := set{}
	for v := range s {
		if !other[v] {
			rest[v] = true
		}
	}
	return rest
}

func (s set) with(other set) set {
	both := make(set, len(s)+len(other))
	maps.Copy(both, s)
	maps.Copy(both, other)
	return both
}

func (s set) fits() bool {
	size := 0
	for v := range s {
		size += len(v.text)
	}
	return len(s) <= maxValues && size <= maxBytes
}

// encode returns the stored form: a JSON object with a list of values, in base64, for each name.
func (s set) encode() []byte {
	byName := map[string][][]byte{}
	for v := range s {
		byName[v.name] = append(byName[v.name], []byte(v.text))
	}
	content, _ := json.Marshal(byName) // which cannot fail for this type
	return content
}

func decode(content []byte) (set, error) {
	var byName map[string][][]byte
	if json.Unmarshal(content, &byName) != nil {
		return nil, errors.New("the stored masks are malformed") // the decoder's error could quote a value
	}
	s := set{}
	for name, texts := range byName {
		for _, text := range texts {
			s[value{name, string(text)}] = true
		}
	}
	return s, nil
}
