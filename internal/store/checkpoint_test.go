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

func TestClosingDuringACheckpointLeavesNoJournal(t *testing.T) {
	for round := range 8 {
		src := newFile(t)
		s := open(t, src)
		for range commitsPerCheckpoint {
			must(t, s.write([]api.Event{{ProjectID: "mine"}}))
		}
		time.Sleep(lull + time.Duration(round)*250*time.Microsecond)
		must(t, s.Close())
		if _, err := os.Stat(src.File + "-wal"); !os.IsNotExist(err) {
			t.Fatalf("the journal is still there: %v", err)
		}
	}
}
