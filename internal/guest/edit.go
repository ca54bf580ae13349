package guest

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

const maxEditBytes = 64 << 20

var errEditTooLarge = api.Errorf(api.TooLarge, "an edit works on files of up to %d MiB, before and after; use a command such as sed", maxEditBytes>>20)

// editing keeps an edit from undoing an edit or a write that an agent sends at the same time.
var editing sync.Mutex

func renameBetweenEdits(from, to string) error {
	editing.Lock()
	defer editing.Unlock()
	return os.Rename(from, to)
}

func editFile(name string, r *wire.Edit) (wire.Reply, error) {
	editing.Lock()
	defer editing.Unlock()
	file, info, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return wire.Reply{}, err
	}
	defer file.Close()
	if info.Size() > maxEditBytes {
		return wire.Reply{}, errEditTooLarge
	}
	content, err := io.ReadAll(io.LimitReader(file, info.Size()))
	if err != nil {
		return wire.Reply{}, err
	}
	count, err := countMatches(content, r)
	if err != nil {
		return wire.Reply{}, err
	}
	if len(content)+count*(len(r.New)-len(r.Old)) > maxEditBytes {
		return wire.Reply{}, errEditTooLarge
	}
	kept := &wire.Write{Attributes: attributesOfOpen(file)}
	reply, err := writeFile(name, kept, bytes.NewReader(bytes.ReplaceAll(content, []byte(r.Old), []byte(r.New))), os.Rename)
	reply.Count = count
	return reply, err
}

// countMatches returns how many replacements an edit makes, or why it may make none.
func countMatches(content []byte, r *wire.Edit) (int, error) {
	old := []byte(r.Old)
	count := bytes.Count(content, old)
	switch {
	case count == 0 && bytes.Contains(content, []byte(strings.ReplaceAll(r.Old, "\n", "\r\n"))):
		return 0, api.Errorf(api.InvalidArgument, `old occurs only with CRLF line endings; write them as \r\n in old and new`)
	case count == 0:
		return 0, api.Errorf(api.InvalidArgument, "old does not occur in the file; read the file and copy the text exactly, white space included")
	case !r.All && bytes.Index(content, old) != bytes.LastIndex(content, old):
		return 0, api.Errorf(api.InvalidArgument, "old occurs %d times; add surrounding text to make it unique, or set replace_all", max(count, 2))
	}
	return count, nil
}
