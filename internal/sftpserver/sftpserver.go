// Package sftpserver is the program that serves SFTP inside a sandbox. It runs as any command does, so it
// has its user's permissions and the sandbox's limits. It is apart from the guest, which it would make larger.
package sftpserver

import (
	"fmt"
	"io"
	"os"

	"github.com/pkg/sftp"
)

type stdio struct {
	io.Reader
	io.WriteCloser
}

// Main serves one client on stdin and stdout, and then exits.
func Main() {
	server, err := sftp.NewServer(stdio{os.Stdin, os.Stdout})
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sublet: SFTP:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
