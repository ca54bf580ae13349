package oci

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

type endlessRoom struct{}

func (endlessRoom) Received(int)        {}
func (endlessRoom) Reserve(int64) error { return nil }

func TestArchiveWithTooManyLongPathsIsRefused(t *testing.T) {
	var entry bytes.Buffer
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: strings.Repeat("x", 512<<10)}
	if err := tar.NewWriter(&entry).WriteHeader(link); err != nil {
		t.Fatal(err)
	}
	var entries []io.Reader
	for range 2 {
		entries = append(entries, bytes.NewReader(entry.Bytes()))
	}
	passed, unpacker := io.Pipe()
	defer unpacker.Close()
	go func() { _, _ = io.Copy(io.Discard, passed) }()
	err := Extraction{Root: t.TempDir(), Meter: endlessRoom{}}.defuse(tar.NewReader(io.MultiReader(entries...)), unpacker, 1<<20)
	if err == nil || !strings.Contains(err.Error(), "MiB of paths") {
		t.Errorf("got %v", err)
	}
}

type cancelling context.CancelFunc

func (cancel cancelling) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestPackingStopsInTheMiddleOfAFile(t *testing.T) {
	folder := t.TempDir()
	if err := cmp.Or(os.WriteFile(folder+"/holes", nil, 0o600), os.Truncate(folder+"/holes", 1<<20)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := (StoredLayer{Path: folder}).pack(ctx, cancelling(cancel)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
