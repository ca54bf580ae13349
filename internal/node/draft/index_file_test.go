package draft

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/sublet-sh/sublet/internal/testenv"
)

const someIndex = `git init -q; mkdir -p a/b; echo 1 >a/b/$(printf %0200d 1); echo 2 >a/b/c; ln -s a link; touch later x
	chmod +x x; git add a link x; git add -N later; `

func TestIndexReadsAsGitHasIt(t *testing.T) {
	for _, c := range []struct {
		script string
		want   error
	}{
		{"git rm -q --cached later", nil},
		{"true", nil},
		{"git update-index --index-version 4", nil},
		{"git update-index --split-index", errOddIndex},
		{"truncate -s 100 .git/index", errOddIndex},
		{`printf '100644 %s 2\tboth\n' $(git rev-parse :x) | git update-index --index-info`, errUnmerged},
	} {
		w := worldWith(t, someIndex+c.script)
		index, err := os.ReadFile(w.folder + "/.git/index")
		w.check(err)
		got, err := parseIndex(index, formatSHA1)
		testenv.Equal(t, "after "+c.script+", the error is right", errors.Is(err, c.want), true)
		if err == nil {
			want, _, err := privateGit(w.folder + "/.git").index(t.Context())
			w.check(err)
			testenv.Equal(t, "after "+c.script, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

func FuzzParseIndex(f *testing.F) {
	entry := string(make([]byte, 62))
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + entry + "a\x00"))
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + entry + "\x00ab\x00" + entry + "\x01c\x00"))
	f.Fuzz(func(t *testing.T, index []byte) {
		staged, _ := parseIndex(index, formatSHA1)
		for name, e := range staged {
			if name == "" || !formatSHA1.isID(e.ID) {
				t.Fatalf("%q is staged as %+v", name, e)
			}
		}
	})
}
