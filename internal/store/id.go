package store

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// The prefixes by which an id's kind is told.
const (
	SandboxPrefix  = "lse_"
	JobPrefix      = "job_"
	SnapshotPrefix = "snp_"
	TokenPrefix    = "tok_"
)

var clock struct {
	sync.Mutex
	last int64
}

// NewID returns a unique id that sorts after every earlier one, which lets lists
// page by id. An id is not a secret.
func NewID(prefix string) string { return idAt(prefix, tick()) }

// tick returns the time, and never the same twice.
func tick() time.Time {
	clock.Lock()
	defer clock.Unlock()
	clock.last = max(clock.last+1, time.Now().UnixMicro())
	return time.UnixMicro(clock.last).UTC()
}

func idAt(prefix string, t time.Time) string {
	var random [4]byte
	rand.Read(random[:])
	return firstID(prefix, t) + hex.EncodeToString(random[:])
}

// firstID sorts after the ids that were made before t, and before all others.
func firstID(prefix string, t time.Time) string {
	return fmt.Sprintf("%s%014x", prefix, min(max(t.UnixMicro(), 0), 1<<56-1))
}

// IsID reports whether text has the form of an id.
func IsID(text string) bool { return idPattern.MatchString(text) }

// IsSandboxID tells the id of a sandbox from a name, which can look like the id of something else.
func IsSandboxID(text string) bool { return strings.HasPrefix(text, SandboxPrefix) && IsID(text) }

var idPattern = regexp.MustCompile(`^[a-z]+_[0-9a-f]+$`)
