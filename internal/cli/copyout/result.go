package copyout

import (
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize/english"

	"github.com/sublet-sh/sublet/api"
)

// MaxListed bounds the omissions that a [Result] names.
const MaxListed = 10_000

// A Result says what a copy wrote, and what it left out.
type Result struct {
	api.Unpacked
	LeftOut      []Omission `json:"left_out,omitempty"`
	LeftOutCount int        `json:"left_out_count,omitempty"`

	// refused counts the omissions that make the copy incomplete, and forcible those that --force would copy.
	refused, forcible int
}

// An Omission is a file that was not copied, or a folder with all that is in it.
type Omission struct {
	Path   string `json:"path"`
	Reason Reason `json:"reason"`
}

// A Reason says why something was left out.
type Reason string

// These make a copy incomplete.
const (
	newerHere        Reason = "the local file is newer"
	postdated        Reason = "it is dated in the future, so the local file may be newer"
	otherKind        Reason = "one side has a folder there, and the other a file or a link"
	usedByGit        Reason = "your git runs it, or reads settings from it"
	nestedRepository Reason = "it would be a git repository within a checkout"
	bareRepository   Reason = "git would take its folder for a repository, and follow the settings there"
)

// These are a part of any copy of a checkout.
const (
	existingRepository Reason = "a git repository is there; to bring commits over, use git bundle"
	gitPointer         Reason = "it could lead git to settings that run programs"
	notHistory         Reason = "only a repository's history is copied, since git runs hooks and follows settings"
	someSettings       Reason = "only its plain settings, such as branches and remotes on the network, were copied"
)

func (c *copier) leaveOut(name string, reason Reason) {
	r := &c.result
	r.LeftOutCount++
	if len(r.LeftOut) < MaxListed {
		r.LeftOut = append(r.LeftOut, Omission{filepath.Clean(c.local(name)), reason})
	}
	switch reason {
	case newerHere, postdated:
		r.forcible++
		r.refused++
	case otherKind, usedByGit, nestedRepository, bareRepository:
		r.refused++
	}
}

// Incomplete returns an error if the copy left out more than what belongs to git.
func (r Result) Incomplete() error {
	items := english.Plural(r.refused, "item was", "items were")
	switch {
	case r.forcible > 0:
		return fmt.Errorf("%s not copied; copy to a new folder and compare, or pass --force to replace newer files", items)
	case r.refused > 0:
		return fmt.Errorf("%s not copied; copy to a new folder and compare", items)
	}
	return nil
}
