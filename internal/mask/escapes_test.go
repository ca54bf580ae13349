package mask

import (
	"strings"
	"testing"
)

func TestASecretThatEscapesSplitIsMaskedHoweverItIsWritten(t *testing.T) {
	const value, on, off = "sk-live pass-0123456789", "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"
	set := NewSet([]Secret{{Name: "key", Value: []byte(value)}})
	for cut := 1; cut < len(value); cut++ {
		output := "A=" + on + value[:cut] + off + value[cut:] + on + "\n"
		const want = "A=" + on + "[masked:key]" + on + "\n"
		if got := set.Mask(output); got != want {
			t.Fatalf("%q gives %q", output, got)
		}
		for size := 1; size <= len(output); size++ {
			var stream Stream
			var got []byte
			for at := 0; at < len(output); at += size {
				got = append(got, stream.Write(set, []byte(output[at:min(at+size, len(output))]))...)
			}
			if string(got) != want {
				t.Fatalf("%q in writes of %d gives %q", output, size, got)
			}
		}
	}
}

func TestEndlessEscapesAreNotHeldBack(t *testing.T) {
	set := NewSet([]Secret{{Name: "key", Value: []byte("secret-value")}})
	var stream Stream
	output := "secret" + strings.Repeat("\x1b[m", maxEscapeBytes)
	if got := stream.Write(set, []byte(output)); string(got) != output {
		t.Errorf("only %q is passed on", got)
	}
}

func TestAGuardedSecretIsHeldAcrossEscapes(t *testing.T) {
	set := NewSet([]Secret{{Name: "key", Value: []byte("secret-value-0123"), Guarded: true}})
	var stream Stream
	got := string(stream.Write(set, []byte("a sec\x1b[mret-val"))) + string(stream.Write(set, []byte("ue-0123\n")))
	if got != "a [masked:key]\n" {
		t.Errorf("got %q", got)
	}
}
