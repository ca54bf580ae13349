package mask

import "testing"

func TestAShortenedSecretIsMaskedUnlessItsReaderCouldGuessIt(t *testing.T) {
	const held, guarded = "held-0123456789-abcdefghijklmnop", "guarded-0123456789-abcdefghijklm"
	set := NewSet([]Secret{{Name: "a", Value: []byte(held)}, {Name: "b", Value: []byte(guarded), Guarded: true}})
	for text, want := range map[string]string{
		"x " + held[:27] + "... " + held[:20]: "x [masked:a]... [masked:a]",
		held[:19] + "...":                     held[:19] + "...",
		guarded[:27] + "...":                  guarded[:27] + "...",
	} {
		if got := set.MaskStarts(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
