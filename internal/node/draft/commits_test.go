package draft

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A story has a user and an agent, who each edit lines of their own in one file, far enough apart to merge.
// Every edit writes a new number, so the order of any two versions of a line is known.
type story struct {
	*world
	d     *Draft
	edits int
	// written has each line's last version, and committed the last that its own editor has committed.
	written, committed [storyLines]int
	told               []string
}

// The even lines are the user's.
const storyLines = 4

func (s *story) agent(script string) {
	s.t.Helper()
	history, _ := s.d.History()
	s.sh(s.d.Files(), "export GIT_ALTERNATE_OBJECT_DIRECTORIES="+history+"/0/objects; "+script)
}

func (s *story) edit(line int) string {
	s.edits++
	s.written[line] = s.edits
	return fmt.Sprintf("sed -i 's/^line %d is .*/line %[1]d is %d/' file", line, s.edits)
}

func (s *story) commit(firstLine int) string {
	for line := firstLine; line < storyLines; line += 2 {
		s.committed[line] = s.written[line]
	}
	return "git commit -qam next --allow-empty"
}

func (s *story) versionsIn(text []byte, err error) (versions [storyLines]int) {
	s.t.Helper()
	s.check(err)
	for text := range strings.Lines(string(text)) {
		var line, version int
		if _, err := fmt.Sscanf(text, "line %d is %d", &line, &version); err == nil {
			versions[line] = version
		}
	}
	return versions
}

func (s *story) stored(name string) [storyLines]int {
	return s.versionsIn(exec.Command("git", "-C", s.folder, "show", name).Output())
}

func (s *story) applyAndCheck() {
	head, index := s.stored("HEAD:file"), s.stored(":file")
	if applied := s.apply(s.d); applied.Conflicts != nil {
		s.t.Fatalf("a conflict after %q", s.told)
	}
	file := s.versionsIn(os.ReadFile(s.folder + "/file"))
	newHead, newIndex := s.stored("HEAD:file"), s.stored(":file")
	for line := range storyLines {
		if file[line] != s.written[line] || newHead[line] < max(head[line], s.committed[line]) ||
			newIndex[line] < max(index[line], newHead[line]) {
			s.t.Fatalf("after %q, line %d has gone back:\nwritten %v, committed %v\nfile %v, HEAD %v to %v, index %v to %v",
				s.told, line, s.written, s.committed, file, head, newHead, index, newIndex)
		}
	}
}

func (s *story) tell(step string, line int) {
	s.told = append(s.told, fmt.Sprint(step, " ", line))
	switch step {
	case "user edits":
		s.sh(s.folder, s.edit(2*line))
	case "agent edits":
		s.agent(s.edit(2*line + 1))
	case "user stages":
		s.sh(s.folder, "git add file")
	case "user commits the index":
		s.sh(s.folder, "git commit -qm staged --allow-empty")
	case "user commits":
		s.sh(s.folder, s.commit(0))
	case "agent commits":
		s.agent(s.commit(1))
	case "sync":
		synced, err := s.d.Sync(s.t.Context())
		if err != nil || synced.Saved != nil {
			s.t.Fatalf("after %q, the sync gave %+v (%v)", s.told, synced, err)
		}
	case "apply":
		s.applyAndCheck()
	}
}

func TestWorkOnOtherLinesNeverConflictsOrGoesBack(t *testing.T) {
	parent := worldParent(t)
	steps := rapid.SampledFrom([]string{
		"user edits", "agent edits", "agent commits", "user commits", "apply", "sync", "user stages",
		"user commits the index", "user edits", "agent edits",
	})
	rapid.Check(t, func(t *rapid.T) {
		s := &story{world: newWorld(t, parent)}
		defer s.close()
		s.sh(s.folder, `for i in 0 1 2 3; do seq ${i}1 ${i}4; echo line $i is 0; done >file
			git init -q --template=; git add .; git commit -qm first`)
		for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{"user edits", "user stages"}), 0, 3).Draw(t, "before") {
			s.tell(step, 0)
		}
		s.d = s.draft(true)
		s.told = append(s.told, "draft")
		for _, step := range rapid.SliceOfN(steps, 6, 14).Draw(t, "steps") {
			s.tell(step, rapid.IntRange(0, 1).Draw(t, "line"))
		}
		s.tell("agent commits", 0)
		s.tell("apply", 0)
	})
}
