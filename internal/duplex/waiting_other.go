//go:build !linux

package duplex

import "io"

// waiting only chooses the size of a buffer, and the small one does for a client.
func waiting(io.Reader) int { return 0 }
