package mask

import (
	"strings"
	"testing"
)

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

func TestAStreamMasksAShortenedSecretHoweverItIsCut(t *testing.T) {
	const token = "0123456789-abcdefghijklmnopqrstu"
	const hook, key = "https://hooks.example.test/services/" + token, "-----BEGIN CERTIFICATE-----\nMIIB-zyxwvutsrqponmlkjihgfedcba\n"
	set := NewSet([]Secret{
		{Name: "a", Value: []byte("key-" + token)}, {Name: "hook", Value: []byte(hook)}, {Name: "pem", Value: []byte(key)},
		{Name: "guarded", Value: []byte("guarded-9876543210"), Guarded: true},
	})
	const ordinary = "https://hooks.example.test/status -----BEGIN CERTIFICATE-----\nMIIC\n"
	for text, want := range map[string]string{
		"key-" + token[:18] + "... key-" + token: "[masked:a]... [masked:a]",
		hook[:50] + "... " + hook:                "https://hooks.example.test[masked:hook]... [masked:hook]",
		key[:52] + "...":                         "-----BEGIN CERTIFICATE-----\n[masked:pem]...",
		ordinary:                                 ordinary,
	} {
		for cut := range text {
			page := strings.Repeat(" ", 4096-cut) // a stream holds more at the end of a full buffer
			stream := Stream{MasksStarts: true}
			got := string(stream.Write(set, []byte(page+text[:cut]))) + string(stream.Write(set, []byte(text[cut:])))
			if got = strings.TrimLeft(got+string(stream.Flush(set)), " "); got != want {
				t.Errorf("%q, cut at %d, became %q, want %q", text, cut, got, want)
			}
		}
	}
}
