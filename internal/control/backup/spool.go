package backup

import (
	"bufio"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/node/capacity"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// A spool is a temporary file for the entries that are read under a lock. So the lock
// is held for as long as the disk takes, and not for as long as the backup's reader does.
type spool struct {
	archive  *trees.Packer
	buffered *bufio.Writer
	file     *os.File
	monitor  *capacity.Monitor
	// admitted is what may be written before the next look at the free disk.
	admitted int64
}

const spoolStep = 8 << 20

// throughSpool adds to the archive what fill has written since it last called begin, unless it fails.
func (w *writer) throughSpool(fill func(begin func() (*trees.Packer, error)) error) error {
	file, err := os.CreateTemp(w.folder, "spool-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	s := &spool{file: file, monitor: w.Monitor, admitted: spoolStep}
	begin := func() (*trees.Packer, error) {
		s.buffered = bufio.NewWriterSize(s, 256<<10)
		s.archive = w.archive.Branch(s.buffered)
		if err := file.Truncate(0); err != nil {
			return nil, err
		}
		_, err := file.Seek(0, io.SeekStart)
		return s.archive, err
	}
	if err := fill(begin); err != nil || s.archive == nil {
		return err
	}
	if err := s.buffered.Flush(); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return w.archive.Join(s.archive, file)
}

// Write keeps the disk above its floor, beneath which the server would stop sandboxes' work.
func (s *spool) Write(p []byte) (int, error) {
	if s.admitted -= int64(len(p)); s.admitted < 0 {
		if err := s.monitor.AdmitBytes(spoolStep); err != nil {
			return 0, err
		}
		s.admitted += spoolStep
	}
	return s.file.Write(p)
}
