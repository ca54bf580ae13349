package sshd

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

func TestOnlyTheRemoteEndOfACopyIsATransfer(t *testing.T) {
	for script, want := range map[string]bool{
		"scp -t .":                true,
		"scp -r -p -d -f -- -odd": true,
		"/usr/bin/rsync --server -e.LsfxCIvu . a/":    true,
		"sudo rsync --server --sender -logDtpr . /":   true,
		"git-upload-pack '/work/it'\\''s; $(quoted)'": true,

		"":                                 false,
		"sudo":                             false,
		"scp":                              false,
		"scp a b":                          false,
		"scp -t x; echo $KEY":              false,
		"scp -t x\necho":                   false,
		"scp -t x | env":                   false,
		"scp -t x >y":                      false,
		"scp -t `env`":                     false,
		`scp -t "$KEY"`:                    false,
		"scp -t 'open":                     false,
		`scp -t x\`:                        false,
		"scp -t ~root":                     false,
		"scp -f -S ./program x":            false,
		"scp -f x -oProxyCommand=env":      false,
		"./scp -t x":                       false,
		"~/bin/scp -t x":                   false,
		"A=b scp -t x":                     false,
		"sudo -s scp -t x":                 false,
		"rsync -e env a b:":                false,
		"rsync --server --daemon .":        false,
		"git-receive-pack '/work'":         false,
		"git-upload-pack --advertise-refs": false,
	} {
		if got := parseTransfer(script) != nil; got != want {
			t.Errorf("%q is a transfer: %v, want %v", script, got, want)
		}
	}
}

func TestWordsKeepOnlyUnquotedWildcards(t *testing.T) {
	got := splitWords(` a\ b	'*' "é"'?'*  ~ ~/[!x]\* '~' '' `)
	want := []guestapi.Word{
		{Text: "a b"}, {Text: "*"}, {Text: "é?*", Pattern: `é\?*`}, {InHome: true},
		{Text: "/[!x]*", Pattern: `/[^x]\*`, InHome: true}, {Text: "~"}, {},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
