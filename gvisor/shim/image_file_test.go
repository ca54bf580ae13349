package shim

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

func emptyImage(t *testing.T, maxBytes int64) *image {
	t.Helper()
	m := &image{Image: gvisorapi.Image{Key: []byte("a dummy key"), MaxBytes: maxBytes}}
	for _, name := range gvisorapi.ImageFiles {
		file, err := os.Create(filepath.Join(t.TempDir(), name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		m.files = append(m.files, file)
	}
	return m
}

func (m *image) put(name string, content []byte) error {
	writer, err := m.writer(name)
	if err != nil {
		return err
	}
	_, err = writer.Write(content)
	return errors.Join(err, writer.Close())
}

func (m *image) get(name string) ([]byte, error) {
	reader, err := m.reader(name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func TestPartIsEncryptedAndCannotStandInForAnother(t *testing.T) {
	m, content := emptyImage(t, 1<<30), bytes.Repeat([]byte("a secret "), 100_000)
	if err := m.put(needsFile, content); err != nil {
		t.Fatal(err)
	}
	if stored, err := os.ReadFile(m.files[0].Name()); err != nil || bytes.Contains(stored, []byte("a secret")) {
		t.Errorf("the file has the text, or cannot be read: %v", err)
	}
	if got, err := m.get(needsFile); err != nil || !bytes.Equal(got, content) {
		t.Errorf("%d bytes came back of %d: %v", len(got), len(content), err)
	}
	m.files[1] = m.files[0]
	if _, err := m.get(gvisorapi.ImageFiles[1]); err == nil || !m.damaged.Load() {
		t.Errorf("it was read as another part: %v", err)
	}
}

func TestImageKeepsToItsRoom(t *testing.T) {
	for _, size := range []int{1 << 20, 8 << 20} {
		err := emptyImage(t, 1<<20).put(needsFile, make([]byte, size))
		if err == nil || !strings.Contains(err.Error(), "larger than the 1 MiB") {
			t.Errorf("writing %d bytes: %v", size, err)
		}
	}
}

func TestImageOfAnotherGVisorOrProcessorIsRefused(t *testing.T) {
	for want, other := range map[string]needs{
		"saved by gVisor v0": {GVisor: "v0", Processor: processor()},
		"another kind":       {GVisor: GVisorVersion(), Processor: append(processor(), "more")},
	} {
		if err := new(kernel).check(other); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
