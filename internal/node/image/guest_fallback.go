//go:build !embedguest

package image

// These are empty after a plain "go build" or "go install".
var embeddedGuest, embeddedSFTP, embeddedTranspiler string
