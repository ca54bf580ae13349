package guest

import (
	"io"
	"net"
	"os"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A serverFile is one that the guest has from a server, or keeps for it: a descriptor, or else a file across a bridge.
type serverFile interface {
	io.WriterAt
	io.Closer
	ModTime() (time.Time, error)
}

type passedFile struct{ *os.File }

func (f passedFile) ModTime() (time.Time, error) {
	info, err := f.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// takeFiles returns the files that came with a call's last message, for the caller to close.
func takeFiles(conn *guestapi.Conn) (files []serverFile) {
	if call, ok := conn.Socket.(*bridgedCall); ok {
		return call.takeFiles()
	}
	for _, file := range conn.TakeFiles() {
		files = append(files, passedFile{file})
	}
	return files
}

// passBack returns a reply with which the server gets descriptors of files.
func passBack(conn *guestapi.Conn, files []serverFile) (reply guestapi.Reply, err error) {
	if call, ok := conn.Socket.(*bridgedCall); ok {
		return reply, call.passWithReply(files)
	}
	for _, file := range files {
		passed, _ := file.(passedFile)
		reply.Files = append(reply.Files, passed.File)
	}
	return reply, nil
}

// forServer takes a listener, and returns a file on which a server can accept its connections.
func forServer(conn *guestapi.Conn, listener *net.UnixListener) (serverFile, error) {
	if call, ok := conn.Socket.(*bridgedCall); ok {
		return relayListener(call.bridge, listener), nil
	}
	defer listener.Close()
	file, err := listener.File()
	return passedFile{file}, err
}
