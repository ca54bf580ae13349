//go:build embedguest

package image

import _ "embed"

// embeddedGuest is cmd/sublet-guest. Only scripts/build supplies the file.
//
//go:embed guest.bin
var embeddedGuest string

// embeddedSFTP is cmd/sublet-sftp.
//
//go:embed sftp.bin
var embeddedSFTP string

// embeddedTranspiler is cmd/sublet-transpile.
//
//go:embed transpile.bin
var embeddedTranspiler string
