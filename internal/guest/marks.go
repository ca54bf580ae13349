package guest

import (
	"bytes"
	"io"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
)

// checkNoMark refuses text that was copied from masked output, since it would destroy the value in a file.
func (s *secrets) checkNoMark(argument string, content []byte, advice string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.known {
		if mark := mask.Mark(secret.Name); bytes.Contains(content, []byte(mark)) {
			return api.Errorf(api.InvalidArgument,
				"%s holds %s, which only stands for a secret's value; %s", argument, mark, advice)
		}
	}
	return nil
}

func (s *secrets) writeFile(name string, r *guestapi.Write, content io.Reader) (guestapi.Reply, error) {
	if r.MayHoldMarks && r.Streamed {
		content = &markChecker{secrets: s, content: content}
	} else if r.MayHoldMarks {
		whole, err := io.ReadAll(content)
		if err == nil {
			const advice = "use rent_edit_file to change the rest of the file and keep the value"
			err = s.checkNoMark("content", whole, advice)
		}
		if err != nil {
			return guestapi.Reply{}, err
		}
		content = bytes.NewReader(whole)
	}
	return writeFile(name, r, content)
}

// A markChecker is a reader that fails before it yields the end of a mark.
type markChecker struct {
	*secrets
	content io.Reader
	recent  []byte // in which a mark may have begun
}

func (m *markChecker) Read(p []byte) (int, error) {
	n, err := m.content.Read(p)
	if m.set.Load() == nil {
		return n, err
	}
	m.recent = append(m.recent, p[:n]...)
	const advice = "change the file with a command, which keeps the value"
	if err := m.checkNoMark("the content", m.recent, advice); err != nil {
		return 0, err
	}
	m.recent = slices.Delete(m.recent, 0, max(0, len(m.recent)-mask.MaxMarkBytes))
	return n, err
}

func (s *secrets) editFile(name string, r *guestapi.Edit) (guestapi.Reply, error) {
	const advice = "choose text before or after it, and leave the mark out"
	for _, each := range r.Replacements() {
		if err := s.checkNoMark("old or new", []byte(each.Old+"\x00"+each.New), advice); err != nil {
			return guestapi.Reply{}, err
		}
	}
	return editFile(name, r)
}
