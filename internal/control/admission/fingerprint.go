package admission

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Request is a call in the API's own terms, which stay the same from one build to the next.
type Request struct {
	Operation string
	// Arguments are those that a repeat must keep, by name.
	Arguments map[string]Argument
}

// An Argument is a decoded value. For one that the caller left out, that is the default.
type Argument struct {
	Value json.RawMessage
	// Given says that the caller sent it, and Zero that it is 0, false or empty.
	Given, Zero bool
}

type requestKey struct{}

// WithRequest returns the context in which a [Idempotency] carries out a request that has a key.
func WithRequest(ctx context.Context, r Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// fingerprint returns two digests.
// The first is of what the caller sent, so no new argument or changed default alters it.
// The second is of the values in effect, so a repeat may also spell out a default.
func (r Request) fingerprint() string {
	given, effective := sha256.New(), sha256.New()
	fmt.Fprintln(given, r.Operation)
	fmt.Fprintln(effective, r.Operation)
	for _, name := range slices.Sorted(maps.Keys(r.Arguments)) {
		a := r.Arguments[name]
		line := fmt.Appendf(nil, "%s %x\n", name, sha256.Sum256(a.Value))
		if a.Given {
			given.Write(line)
		}
		if !a.Zero {
			effective.Write(line)
		}
	}
	return fmt.Sprintf("%x.%x", given.Sum(nil), effective.Sum(nil))
}

// repeats reports whether the request is the one whose key was stored with that fingerprint.
func (r Request) repeats(key, stored string) bool {
	storedGiven, storedEffective, isCurrent := strings.Cut(stored, ".")
	if !isCurrent {
		return stored == r.firstFingerprint(key)
	}
	given, effective, _ := strings.Cut(r.fingerprint(), ".")
	return given == storedGiven || effective == storedEffective
}
