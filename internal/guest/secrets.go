package guest

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/mask"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// maxSecretBytes bounds the memory that masking takes.
const maxSecretBytes = 2 << 20

// secrets are all that the sandbox was ever given. Any command may have kept
// one, so each is masked in all output from then on.
type secrets struct {
	set atomic.Pointer[mask.Set] // nil while there is nothing to mask

	mu    sync.Mutex
	known []mask.Secret
}

// admit starts to mask the secrets of env, and only then returns its variables.
func (s *secrets) admit(env wire.Env) (map[string]string, error) {
	if len(env.Secrets) == 0 {
		return env.Plain, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known, total := slices.Clip(s.known), 0
	for _, secret := range env.Secrets {
		if !slices.ContainsFunc(known, func(k mask.Secret) bool { return k.Name == secret.Name && bytes.Equal(k.Value, secret.Value) }) {
			known = append(known, secret.Secret)
		}
	}
	for _, secret := range known {
		total += len(secret.Value)
	}
	if total > maxSecretBytes {
		return nil, api.Errorf(api.TooLarge, "a sandbox can be given %d MiB of different secrets in its life; create a new one", maxSecretBytes>>20)
	}
	if len(known) > len(s.known) {
		s.known = known
		s.set.Store(mask.NewSet(known))
	}
	return env.Variables(), nil
}

// checkNoMark refuses text that was copied from masked output, since it would destroy the value in a file.
func (s *secrets) checkNoMark(argument string, content []byte, advice string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.known {
		if mark := mask.Mark(secret.Name); bytes.Contains(content, []byte(mark)) {
			return api.Errorf(api.InvalidArgument, "%s holds %s, which only stands for a secret's value; %s", argument, mark, advice)
		}
	}
	return nil
}

func (s *secrets) writeFile(name string, r *wire.Write, content io.Reader) (wire.Reply, error) {
	if r.MayHoldMarks && r.Streamed {
		content = &markSieve{secrets: s, content: content}
	} else if r.MayHoldMarks {
		whole, err := io.ReadAll(content)
		if err == nil {
			err = s.checkNoMark("content", whole, "use rent_edit_file to change the rest of the file and keep the value")
		}
		if err != nil {
			return wire.Reply{}, err
		}
		content = bytes.NewReader(whole)
	}
	return writeFile(name, r, content, renameBetweenEdits)
}

// A markSieve fails before it yields the end of a mark.
type markSieve struct {
	*secrets
	content io.Reader
	recent  []byte // in which a mark may have begun
}

func (m *markSieve) Read(p []byte) (int, error) {
	const longestMark = 256
	n, err := m.content.Read(p)
	if m.set.Load() == nil {
		return n, err
	}
	m.recent = append(m.recent, p[:n]...)
	if err := m.checkNoMark("the content", m.recent, "change the file with a command, which keeps the value"); err != nil {
		return 0, err
	}
	m.recent = slices.Delete(m.recent, 0, max(0, len(m.recent)-longestMark))
	return n, err
}

func (s *secrets) editFile(name string, r *wire.Edit) (wire.Reply, error) {
	const advice = "choose text before or after it, and leave the mark out"
	if err := s.checkNoMark("old or new", []byte(r.Old+"\x00"+r.New), advice); err != nil {
		return wire.Reply{}, err
	}
	return editFile(name, r)
}
