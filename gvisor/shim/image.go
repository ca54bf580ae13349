package shim

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/sentry/state/stateipc"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/unet"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"github.com/sublet-sh/sublet/internal/gvisorapi"
)

const needsFile = "needs"

var errDamaged = errors.New("its image is damaged")

// Pages are read and written in pieces of this many bytes, ranges and at once.
const pieceBytes, pieceRanges, piecesAtOnce = 4 << 20, 1024, 4

// An image is the files of a saved sandbox, as the Sentry reads and writes them. The Sentry shares its memory with
// the shim for that, and sees neither the files nor their key. So nothing of its memory is ever on disk unencrypted.
type image struct {
	gvisorapi.Image
	files   []*os.File
	written atomic.Int64
	// damaged says that a read has failed, which the Sentry reports in ways of its own, if it survives that.
	damaged atomic.Bool
}

func newImage(of gvisorapi.Image, files []*os.File) (*image, error) {
	if len(files) != len(gvisorapi.ImageFiles) || len(of.Key) == 0 {
		return nil, errors.New("an image needs its key and all its files")
	}
	return &image{Image: of, files: files}, nil
}

// OpenWrite implements [stateipc.AsyncFileServerImpl].
func (m *image) OpenWrite(name string) (stateio.AsyncWriter, error) {
	if name == needsFile || m.MaxBytes == 0 {
		return nil, os.ErrPermission
	}
	writer, err := m.writer(name)
	if err != nil {
		return nil, err
	}
	return stateio.NewIOWriter(writer, pieceBytes, pieceRanges, piecesAtOnce), nil
}

// OpenRead implements [stateipc.AsyncFileServerImpl].
func (m *image) OpenRead(name string) (stateio.AsyncReader, error) {
	reader, err := m.reader(name)
	if err != nil {
		return nil, err
	}
	return stateio.NewIOReader(reader, pieceBytes, pieceRanges, piecesAtOnce), nil
}

// Destroy implements [stateipc.AsyncFileServerImpl].
func (*image) Destroy() {}

// serve calls use with what a call of the Sentry needs in order to reach the image.
func (m *image) serve(use func(urpc.FilePayload) error) error {
	files, err := stateipc.NewAsyncFileServer(m)
	if err != nil {
		return err
	}
	ours, theirs, err := unet.SocketPair(false)
	if err != nil {
		return err
	}
	server := urpc.NewServer()
	server.Register(files)
	server.StartHandling(ours)
	defer server.Stop(0)
	fd, err := theirs.Release()
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "image")
	defer socket.Close()
	return use(urpc.FilePayload{Files: []*os.File{socket}})
}

// save writes an image of a sandbox that is paused, and leaves it so.
func (k *kernel) save(of gvisorapi.Image, files []*os.File) error {
	m, err := newImage(of, files)
	if err != nil {
		return err
	}
	needed, err := k.needs()
	if err != nil {
		return err
	}
	writer, err := m.writer(needsFile)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(writer).Encode(needed), writer.Close()); err != nil {
		return err
	}
	return m.serve(func(payload urpc.FilePayload) error {
		return k.call(sentryapi.ContMgrCheckpoint, &controlapi.SaveOpts{
			FilePayload: payload, UseCheckpointGofer: true, HavePagesFile: true, Resume: true,
			Metadata: statefile.CompressionLevelNone.ToMetadata(), AppMFExcludeCommittedZeroPages: true,
		}, nil)
	})
}

// restore returns when every page has been read and checked, so that nothing can fail once a process runs.
func (k *kernel) restore(of gvisorapi.Image, files []*os.File) error {
	m, err := newImage(of, files)
	if err != nil {
		return err
	}
	var needed needs
	reader, err := m.reader(needsFile)
	if err == nil {
		err = json.NewDecoder(reader).Decode(&needed)
	}
	if err != nil {
		return errDamaged
	}
	if err := k.check(needed); err != nil {
		return err
	}
	err = m.serve(func(payload urpc.FilePayload) error {
		options := &sentryapi.RestoreOpts{FilePayload: payload, UseCheckpointGofer: true}
		return k.call(sentryapi.ContMgrRestore, options, &sentryapi.RestoreReply{})
	})
	if m.damaged.Load() {
		return errDamaged
	} else if err != nil {
		return fmt.Errorf("gVisor cannot restore its image: %w", err)
	}
	return nil
}
