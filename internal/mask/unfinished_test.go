package mask

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

const guardedValue = "dummy-Va!ue-0123456789"

func guardedSet() *Set {
	return NewSet([]Secret{{Name: "a/b", Value: []byte(guardedValue), Guarded: true}})
}

func TestStreamConfirmsNoGuessAtAGuardedSecret(t *testing.T) {
	for n := 1; n < len(guardedValue); n++ {
		var one, other Stream
		right := one.Write(guardedSet(), []byte("is it "+guardedValue[:n]))
		wrong := other.Write(guardedSet(), []byte("is it "+guardedValue[:n-1]+"Z"))
		// The first 8 bytes can only be guessed all at once.
		if len(right) != len(wrong) && n != TriggerBytes {
			t.Errorf("a right guess of %d bytes releases %q, and a wrong one %q", n, right, wrong)
		}
	}
}

func TestStreamShowsAtMostSevenBytesOfAGuardedSecret(t *testing.T) {
	masked := func(text string, size int) string {
		var stream Stream
		var out []byte
		for piece := range slices.Chunk([]byte(text), size) {
			out = append(out, stream.Write(guardedSet(), piece)...)
		}
		return string(append(out, stream.Flush(guardedSet())...))
	}
	want := regexp.MustCompile(`^a .{0,7}\[masked:a/b\] dummy-Value, dummy-Va!ue-01\n$`)
	for size := 1; size < 60; size++ {
		if got := masked("a "+guardedValue+" dummy-Value, dummy-Va!ue-01\n", size); !want.MatchString(got) {
			t.Errorf("in pieces of %d: %q", size, got)
		}
	}
	filler := strings.Repeat(".", 4093)
	if got := masked(filler+guardedValue, 4096); got != filler+"[masked:a/b]" {
		t.Errorf("across the end of a full buffer: %q", got[len(filler):])
	}
}
