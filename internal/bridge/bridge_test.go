package bridge

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func socketPair(t *testing.T, kind int) (ends [2]*net.UnixConn) {
	t.Helper()
	for n, fd := range must(syscall.Socketpair(syscall.AF_UNIX, kind, 0))(t) {
		file := os.NewFile(uintptr(fd), "end")
		ends[n], _ = must(net.FileConn(file))(t).(*net.UnixConn)
		file.Close()
		t.Cleanup(func() { ends[n].Close() })
	}
	return ends
}

// A movable socket can be given a new peer, as a restore does to the guest's.
type movable struct{ atomic.Pointer[net.UnixConn] }

func (m *movable) Write(p []byte) (int, error) { return m.Load().Write(p) }

func (m *movable) Read(p []byte) (int, error) {
	for {
		socket := m.Load()
		if n, err := socket.Read(p); err == nil || m.Load() == socket {
			return n, err
		}
	}
}

// A pair is both ends of a bridge.
type pair struct {
	host     *Host
	guest    *Guest
	socket   movable
	accepted chan *Stream
	restores atomic.Int32
	served   chan error
}

func newPair(t *testing.T) *pair {
	p := &pair{accepted: make(chan *Stream, 8)}
	p.newHost(t)
	p.guest = NewGuest(&p.socket)
	go func() { _ = p.guest.Serve(func(s *Stream) { p.accepted <- s }, func() { p.restores.Add(1) }) }()
	return p
}

func (p *pair) newHost(t *testing.T) {
	ends := socketPair(t, syscall.SOCK_SEQPACKET)
	host, served := must(NewHost(ends[0]))(t), make(chan error, 1)
	go func() { served <- host.Serve() }()
	p.host, p.served = host, served
	if old := p.socket.Swap(ends[1]); old != nil {
		old.Close()
	}
}

// connect returns the server's end of a connection, and the guest's.
func (p *pair) connect(t *testing.T) (*net.UnixConn, *Stream) {
	ends := socketPair(t, syscall.SOCK_STREAM)
	go p.host.Carry(ends[1])
	return ends[0], <-p.accepted
}

// pass gives the guest a new file, and returns its path too.
func (p *pair) pass(t *testing.T) (*File, string) {
	server, stream := p.connect(t)
	file := must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer file.Close()
	if _, _, err := server.WriteMsgUnix([]byte("x"), syscall.UnixRights(int(file.Fd())), nil); err != nil {
		t.Fatal(err)
	}
	must(stream.Read(make([]byte, 1)))(t)
	return p.guest.TakeFiles(stream)[0], file.Name()
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got := string(must(os.ReadFile(path))(t)); got != want {
		t.Errorf("the file has %.40q, want %.40q", got, want)
	}
}

func TestStreamCarriesEveryByteWhileAnotherIsStuck(t *testing.T) {
	p := newPair(t)
	stuck, _ := p.connect(t)
	go func() { _, _ = stuck.Write(make([]byte, 8*window)) }()

	server, stream := p.connect(t)
	sent := make([]byte, 5*window+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = server.Write(sent) // the comparison says if it has failed
		_ = server.CloseWrite()
	}()
	go func() {
		_, _ = io.Copy(stream, stream)
		stream.Close()
	}()
	if got := must(io.ReadAll(server))(t); !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back of %d, or others", len(got), len(sent))
	}
}

func TestRestoredGuestWritesOnlyWhereItsFilesAreBoundAgain(t *testing.T) {
	p := newPair(t)
	file, first := p.pass(t)
	file.SetName("old")
	large := string(bytes.Repeat([]byte("ab"), maxData))
	must(file.WriteAt([]byte(large), 1))(t)
	_, stream := p.connect(t)

	p.newHost(t)
	if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || p.restores.Load() != 1 {
		t.Fatalf("a stream ended with %v after %d restores", err, p.restores.Load())
	}
	// It has the same handle at the new host as the first had at the old one.
	other, second := p.pass(t)
	must(file.WriteAt([]byte("stale"), 0))(t)
	p.guest.Rebind("old", "new", other)
	must(file.WriteAt([]byte("on"), 0))(t)
	holds(t, first, "\x00"+large)
	holds(t, second, "on")
	if names := p.guest.Names(); !slices.Equal(names, []string{"new"}) {
		t.Errorf("the names are %q", names)
	}
}

func TestGuestHasALimitedNumberOfListeners(t *testing.T) {
	p := newPair(t)
	p.connect(t) // after which the guest has been greeted
	var last *File
	for range maxListeners {
		last = must(p.guest.Listen())(t)
	}
	if _, err := p.guest.Listen(); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("one too many: %v", err)
	}
	last.Close()
	must(p.guest.Listen())(t)
}

func TestHostHangsUpOnAGuestThatBreaksTheRules(t *testing.T) {
	for name, frames := range map[string][]frame{
		"an unknown kind":     {{kind: 99}},
		"an id of the host's": {{kind: kindOpen, files: []handle{1}}},
		"data without credit": slices.Repeat([]frame{{kind: kindData, data: make([]byte, maxData)}}, 200),
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			_, stream := p.connect(t)
			go func() {
				for _, f := range frames {
					_ = stream.send(f) // the host need not read them all
				}
			}()
			if err := <-p.served; !errors.Is(err, errMalformed) {
				t.Errorf("the host ended with %v", err)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(frame{kind: kindWriteAt, epoch: 1, id: 2, number: -3, files: []handle{4, 5}, data: []byte("data")}.encode(nil))
	f.Add(append([]byte{byte(kindData), maxFiles}, make([]byte, headerBytes)...))
	f.Fuzz(func(t *testing.T, message []byte) {
		if decoded, err := decode(message); err == nil && !bytes.Equal(decoded.encode(nil), message) {
			t.Errorf("%x was read as %+v", message, decoded)
		}
	})
}
