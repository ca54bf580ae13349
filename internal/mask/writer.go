package mask

import (
	"errors"
	"io"
)

// A Writer masks a text that is made of files. It loads its set at the first write.
// The files have been read by then, so that has all the secrets in them.
type Writer struct {
	Out  io.Writer
	Load func() (*Set, error)

	loaded  bool
	set     *Set // nil if there are no secrets
	stream  Stream
	failure error
}

func (w *Writer) ready() error {
	if !w.loaded {
		w.loaded = true
		w.set, w.failure = w.Load()
	}
	return w.failure
}

// HasNoSecrets loads the set, and reports whether that is empty.
func (w *Writer) HasNoSecrets() bool { return w.ready() == nil && w.set == nil }

func (w *Writer) Write(p []byte) (int, error) {
	if w.ready() == nil {
		_, w.failure = w.Out.Write(w.stream.Write(w.set, p))
	}
	return len(p), w.failure
}

// Finish writes what has been held back, unless whatever wrote the text has failed with err.
func (w *Writer) Finish(err error) error {
	if err != nil {
		return errors.Join(w.failure, err)
	} else if w.set != nil {
		_, err = w.Out.Write(w.stream.Flush(w.set))
	}
	return err
}
