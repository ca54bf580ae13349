package jail

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// CallPatience is how long a guest may stay silent when it owes an answer.
const CallPatience = 30 * time.Second

// BulkPatience is for work on a whole tree, of which the guest says nothing until it is through.
const BulkPatience = 10 * time.Minute

// The errors of a call that the guest did not answer.
var (
	ErrGone    = api.Errorf(api.SandboxEnded, "the sandbox has ended; create a new one")
	ErrStalled = api.Errorf(api.Unavailable, "the sandbox does not answer, and may be overloaded; try again, or terminate it")
)

// Call sends a request and returns the guest's one reply.
func (j *Jail) Call(ctx context.Context, request guestapi.Request) (guestapi.Reply, error) {
	conn, err := j.Open(request)
	if err != nil {
		return guestapi.Reply{}, err
	}
	reply, err := Await(ctx, conn, CallPatience)
	if err == nil && ctx.Err() == nil {
		j.Keep(conn)
	} else {
		conn.Close()
	}
	return reply, err
}

// Keep takes the connection of a call that has had its last reply. The next call then need not make one.
func (j *Jail) Keep(conn *guestapi.Conn) {
	if other := j.idle.Swap(conn); other != nil {
		other.Close()
	}
	if !j.Alive() {
		j.closeIdle() // the guest's death may have come before the swap
	}
}

func (j *Jail) closeIdle() {
	if conn := j.idle.Swap(nil); conn != nil {
		conn.Close()
	}
}

// Open starts a call.
func (j *Jail) Open(request guestapi.Request) (*guestapi.Conn, error) {
	if !j.Compatible() {
		return nil, ErrStalled
	}
	conn, err := j.connFor(request)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetWriteDeadline(time.Now().Add(CallPatience)), conn.Send(request, request.Files...)); err != nil {
		conn.Close()
		return nil, Explain(err)
	}
	return conn, nil
}

func (j *Jail) connFor(request guestapi.Request) (*guestapi.Conn, error) {
	wrap := guestapi.ServerSide
	if request.WantsFiles() {
		wrap = guestapi.ServerSideTakingFiles
	} else if conn := j.idle.Swap(nil); conn != nil {
		return conn, nil
	}
	raw, err := j.dial()
	if err != nil {
		return nil, err
	}
	return wrap(raw), nil
}

// Await reads the next reply of a call, and returns a refusal as its error.
// A patience of 0 waits for as long as it takes.
func Await(ctx context.Context, conn *guestapi.Conn, patience time.Duration) (guestapi.Reply, error) {
	var deadline time.Time
	if patience > 0 {
		deadline = time.Now().Add(patience)
	}
	var reply guestapi.Reply
	err := conn.SetReadDeadline(deadline)
	if err == nil {
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = conn.Receive(&reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return reply, ctx.Err()
	case err != nil:
		return reply, Explain(err)
	case reply.Error != nil:
		return reply, reply.Error
	}
	return reply, nil
}

// Explain turns the failure of a connection to a guest into an error for callers.
func Explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return ErrStalled
	}
	return ErrGone
}

func (j *Jail) dial() (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, j.socket())
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR):
		return nil, ErrGone
	case errors.Is(err, syscall.EAGAIN):
		return nil, ErrStalled
	}
	return conn, err
}

// socket goes by way of a descriptor, since an address has room for only 107 bytes.
func (j *Jail) socket() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s/%s", j.launcher.folderFile.Fd(), j.Name, socketFile)}
}
