//go:build !embedguest

package main

import (
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/sftpserver"
	"github.com/sublet-sh/sublet/internal/transpiler"
)

// init does not return if the binary was started in a sandbox, in place of a program that other builds embed.
func init() {
	switch os.Args[0] {
	case guestapi.SFTPPath:
		sftpserver.Main()
	case guestapi.TranspilerPath:
		transpiler.Main()
	}
}
