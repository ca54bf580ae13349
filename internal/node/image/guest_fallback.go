//go:build !embedguest

package image

// embeddedGuest is empty after a plain "go build" or "go install".
var embeddedGuest string
