package guestapi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

// connect returns the two ends of a call.
func connect(t *testing.T) (server, guest *Conn) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	end := func(fd int) *net.UnixConn {
		file := os.NewFile(uintptr(fd), "socket")
		defer file.Close()
		conn, err := net.FileConn(file)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn.(*net.UnixConn)
	}
	return ServerSide(end(fds[0])), GuestSide(end(fds[1]))
}

// sendAndHangUp writes in the background. The other side may stop reading early.
func sendAndHangUp(c *Conn, raw string) {
	go func() {
		_, _ = io.WriteString(c, raw)
		c.Close()
	}()
}

func length(n uint32) string { return string(binary.LittleEndian.AppendUint32(nil, n)) }

func frame(payload string) string { return length(uint32(len(payload))) + payload }

func TestRequestArrivesWithItsFileAndBody(t *testing.T) {
	server, guest := connect(t)
	log, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	large := bytes.Repeat([]byte("\x00\xff\n"), 200_000) // more than a socket holds
	want := Request{Start: &Start{ID: "p", Argv: []string{"cat"}, Input: large}}
	sent := make(chan error, 1)
	go func() {
		defer server.Close()
		body := server.BodyWriter()
		write := func(p []byte) error { _, err := body.Write(p); return err }
		sent <- errors.Join(server.Send(want, log), write(large[:1]), write(nil), write(large[1:]), body.Close(), server.Send(Request{Shutdown: true}))
	}()

	var got, after Request
	if err := guest.Receive(&got); err != nil || !bytes.Equal(got.Start.Input, large) || got.Start.ID != "p" {
		t.Fatalf("the request arrived changed, or with the error %v", err)
	}
	passed := guest.TakeFiles()[0]
	defer passed.Close()
	original, _ := log.Stat()
	if info, err := passed.Stat(); err != nil || !os.SameFile(original, info) || guest.TakeFiles() != nil {
		t.Errorf("the file did not arrive exactly once: %v", err)
	}
	if err := iotest.TestReader(guest.BodyReader(), large); err != nil {
		t.Errorf("the body: %.200v", err)
	}
	if err := errors.Join(guest.Receive(&after), <-sent); err != nil || !after.Shutdown {
		t.Errorf("after the body came %+v and %v", after, err)
	}
}

func TestServerTakesNoFileFromAGuest(t *testing.T) {
	server, guest := connect(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if err := errors.Join(guest.Send(Reply{}, w), w.Close(), server.Receive(&Reply{})); err != nil || server.TakeFiles() != nil {
		t.Errorf("the server has a file, or the error %v", err)
	}
}

func TestFramesAreBounded(t *testing.T) {
	server, guest := connect(t)
	sendAndHangUp(guest, frame("{}"+strings.Repeat(" ", maxReplyBytes-2))+length(maxReplyBytes+1))
	if err := server.Receive(&Reply{}); err != nil {
		t.Errorf("a reply at the limit: %v", err)
	}
	if err := server.Receive(&Reply{}); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("a reply past the limit: %v", err)
	}
	server, guest = connect(t)
	sendAndHangUp(server, length(maxRequestBytes+1))
	if err := guest.Receive(&Request{}); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("a request past the limit: %v", err)
	}
}

func TestGarbageIsAnError(t *testing.T) {
	for _, raw := range []string{
		"", "\x02\x00", length(2), length(9) + "{}", length(1<<32 - 1), "Segmentation fault\n",
		frame(""), frame("\xff\x00"), frame("[]"), frame("{}{}"), frame(`{"version":"1","watch":1}`), frame(strings.Repeat("[", 60_000)),
	} {
		server, guest := connect(t)
		sendAndHangUp(guest, raw)
		if server.Receive(&Reply{}) == nil {
			t.Errorf("the server took %.40q", raw)
		}
		server, guest = connect(t)
		sendAndHangUp(server, raw)
		if guest.Receive(&Request{}) == nil {
			t.Errorf("the guest took %.40q", raw)
		}
	}
}

func TestFieldsOfLaterVersionsAreIgnored(t *testing.T) {
	server, guest := connect(t)
	sendAndHangUp(guest, frame(`{"version":1,"added":{"later":true}}`))
	var got Reply
	err := server.Receive(&got)
	if diff := cmp.Diff(Reply{Version: 1}, got); err != nil || diff != "" {
		t.Errorf("error %v, reply (-want +got):\n%s", err, diff)
	}
}

func TestBodyCutAnywhereIsBroken(t *testing.T) {
	whole := frame("ab") + frame("cde") + frame("")
	for n := range len(whole) {
		server, guest := connect(t)
		sendAndHangUp(server, whole[:n])
		if got, err := io.ReadAll(guest.BodyReader()); !errors.Is(err, ErrBrokenBody) || string(got) != "abcde"[:len(got)] {
			t.Errorf("cut after %d bytes: got %q and %v", n, got, err)
		}
	}
}
