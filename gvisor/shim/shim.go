// Package shim runs gVisor for one sandbox. It is the first process of a jail that has nothing but that sandbox's files.
//
// To the server it stands in for the guest: it listens on the guest's socket, has the network namespace in which the
// relay takes connections, and ends with the guest. It needs no server, and a second socket takes what only it can do.
package shim

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/bridge"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/gvisorapi"
	"github.com/sublet-sh/sublet/internal/node/runtime/seccomp"
)

type shim struct {
	calls *net.UnixListener
	// ended takes the reason to exit, which is nil if the guest has.
	ended chan error

	// mu is held through each request.
	mu      sync.Mutex
	kernel  *kernel
	started bool
}

// Run serves a sandbox until it ends. The exit of this process then ends all the others.
func Run() error {
	s := &shim{ended: make(chan error, 2)}
	control, err := takeListener(gvisorapi.ControlFD)
	if err != nil {
		return err
	}
	if s.calls, err = takeListener(guestapi.ListenerFD); err != nil {
		return err
	}
	// The first connection is that of the server which launches the sandbox, and may die at any point.
	_ = control.SetDeadline(time.Now().Add(guestapi.ServerGrace)) // a socket takes one
	first, err := control.AcceptUnix()
	if err != nil {
		return err
	}
	_ = control.SetDeadline(time.Time{})
	go acceptAll(control, s.answer)
	go func() {
		s.answer(first)
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.started {
			s.ended <- nil
		}
	}()
	return <-s.ended
}

func takeListener(fd int) (*net.UnixListener, error) {
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	// Listening again makes the kernel name this process as the socket's peer, by which a later server finds it.
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	if unixListener, ok := listener.(*net.UnixListener); ok {
		return unixListener, nil
	}
	return nil, fmt.Errorf("descriptor %d is no Unix socket: %w", fd, err)
}

func acceptAll(listener *net.UnixListener, serve func(*net.UnixConn)) {
	for {
		if conn, err := listener.AcceptUnix(); err == nil {
			go serve(conn)
		} else {
			time.Sleep(50 * time.Millisecond) // out of descriptors, most likely
		}
	}
}

// answer serves the requests of one connection, and then undoes its pause.
func (s *shim) answer(raw *net.UnixConn) {
	conn := guestapi.GuestSide(raw)
	defer conn.Close()
	for {
		var request gvisorapi.Request
		if conn.Receive(&request) != nil {
			return
		}
		given := conn.TakeFiles()
		files, err := s.perform(request, given)
		guestapi.CloseAll(given)
		var reply gvisorapi.Reply
		if err != nil {
			reply.Error = fmt.Sprintf("%.2000v", err)
		} else if request.Pause {
			defer s.kernel.resume()
		}
		_ = conn.Send(reply, files...) // if the server has gone, the next read says so
		guestapi.CloseAll(files)
	}
}

func (s *shim) perform(r gvisorapi.Request, files []*os.File) (_ []*os.File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Create != nil && s.kernel == nil:
		s.kernel, err = createKernel(*r.Create)
		return nil, err
	case s.kernel == nil:
	case r.Mounts:
		namespace, err := s.kernel.openMounts()
		if err != nil {
			return nil, err
		}
		return []*os.File{namespace}, nil
	case r.Start && !s.started:
		return nil, s.start(s.kernel.start)
	case r.Restore != nil && !s.started:
		return nil, s.start(func() error { return s.kernel.restore(*r.Restore, files) })
	case r.Pause && s.started:
		return nil, s.kernel.pause()
	case r.Save != nil && s.started:
		return nil, s.kernel.save(*r.Save, files)
	}
	return nil, errors.New("this sandbox's " + gvisorapi.Program + " does not take that request")
}

// start has run bring the guest to life, and carries the server's calls to it from then on.
func (s *shim) start(run func() error) error {
	// The shim is about to read what comes from the sandbox. gVisor's processes have stricter filters of their own.
	if err := errors.Join(dropCapabilities(), confine(seccomp.Filter)); err != nil {
		return fmt.Errorf("confining the shim: %w", err)
	}
	packets, err := s.kernel.connectNetwork()
	if err != nil {
		return err
	}
	go forward(packets)
	host, err := bridge.NewHost(s.kernel.bridge)
	if err == nil {
		err = run()
	}
	if err != nil {
		return err
	}
	s.started = true
	go acceptAll(s.calls, host.Carry)
	go func() {
		_ = host.Serve() // however the guest has gone, the sandbox is over
		s.ended <- s.kernel.crash()
	}()
	return nil
}
