package guestapi

import (
	"bufio"
	"bytes"
	"io"
	"testing"
)

// FuzzReplies holds that nothing a guest sends can crash the server, or make it produce more than was sent.
func FuzzReplies(f *testing.F) {
	f.Add([]byte(frame(`{"ending":{"reason":"exited","at":"2030-01-01T00:00:00Z"},"file":{"size":-1},"names":["a"]}`) + frame("body") + frame("") + frame("{}")))
	f.Add([]byte(frame(`{"error":{"code":"x"},"Files":[1]}`) + length(1<<32-1) + "short"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn := &Conn{frames: bufio.NewReader(bytes.NewReader(sent)), limit: maxReplyBytes}
		for total := int64(0); ; {
			var reply Reply
			if conn.Receive(&reply) != nil {
				return
			}
			n, _ := io.Copy(io.Discard, conn.BodyReader())
			if total += n; total > int64(len(sent)) || reply.Files != nil {
				t.Fatalf("%d bytes gave %d, and the files %v", len(sent), total, reply.Files)
			}
		}
	})
}
