package store

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestJournalMovesIntoTheFileWhenCommitsPause(t *testing.T) {
	src := newFile(t)
	s := open(t, src)
	const mark = "a-project-that-only-this-test-names"
	for range commitsPerCheckpoint {
		must(t, s.write([]api.Event{{ProjectID: mark}}))
	}
	for deadline := time.Now().Add(30 * time.Second); !bytes.Contains(got(os.ReadFile(src.File))(t), []byte(mark)); time.Sleep(lull) {
		if time.Now().After(deadline) {
			t.Fatal("the events are still only in the journal")
		}
	}
}
