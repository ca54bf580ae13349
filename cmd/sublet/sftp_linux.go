//go:build !embedguest

package main

import (
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/sftpserver"
)

// init does not return if the binary was started as a sandbox's SFTP server, in place of an embedded one.
func init() {
	if os.Args[0] == guestapi.SFTPPath {
		sftpserver.Main()
	}
}
