package guest

import (
	"archive/tar"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// A file of ownFileBytes or more gets a staged file of its own, which saves copying it but holds a descriptor.
	ownFileBytes = 256 << 10
	maxOwnFiles  = 512

	// These bound the guest's memory.
	maxBatchEntries   = 1_000_000
	maxBatchNameBytes = 128 << 20
)

var errBatchTooLarge = api.Errorf(api.TooLarge,
	"one archive or move holds at most %d entries, with %d MiB of names; do it in parts",
	maxBatchEntries, maxBatchNameBytes>>20)

// An entry is a file, folder or link that a batch will write.
type entry struct {
	// kind is one of package tar's types.
	kind byte
	// name is clean, and relative to the batch's folder.
	name       string
	link       string
	mode       fs.FileMode
	modified   time.Time
	attributes map[string]string
	size       int64

	// A file's content is all of own, or else lies in the batch's spool at offset.
	own    *stagedFile
	offset int64
}

func (e *entry) isFile() bool { return e.kind == tar.TypeReg || e.kind == tar.TypeGNUSparse }

// A batch collects entries for a folder, where nobody sees them until [batch.commit] writes them all.
type batch struct {
	folder  string
	entries []entry
	// spool holds the content of small files, one after another.
	spool     *stagedFile
	ownFiles  []*stagedFile
	nameBytes int
	buffer    []byte
}

func newBatch(folder string) (*batch, error) {
	spool, err := stageFile(folder)
	if err != nil {
		return nil, err
	}
	return &batch{folder: folder, spool: spool, buffer: make([]byte, guestapi.CopyBytes)}, nil
}

func (b *batch) close() {
	b.spool.close()
	for _, d := range b.ownFiles {
		d.close()
	}
}

// add reads all of content if the entry is a file, whose size until then is only an estimate.
func (b *batch) add(e entry, content io.Reader) error {
	b.nameBytes += len(e.name) + len(e.link)
	if len(b.entries) == maxBatchEntries || b.nameBytes > maxBatchNameBytes {
		return errBatchTooLarge
	}
	if e.isFile() {
		d := b.stagedFileFor(&e)
		e.offset = d.size
		if err := d.add(content, b.buffer); err != nil {
			return err
		}
		e.size = d.size - e.offset
	}
	b.entries = append(b.entries, e)
	return nil
}

func (b *batch) stagedFileFor(e *entry) *stagedFile {
	if e.size < ownFileBytes || len(b.ownFiles) == maxOwnFiles {
		return b.spool
	}
	own, err := stageFile(b.folder + "/" + path.Dir(e.name))
	if err != nil {
		return b.spool // an earlier entry may yet mend the way to its folder; if not, commit says so
	}
	e.own = own
	b.ownFiles = append(b.ownFiles, own)
	return own
}
