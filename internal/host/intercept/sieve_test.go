package intercept

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/sublet-sh/sublet/internal/guest/mask"
)

const value = "dummy-Va!ue-0123456789"

func newSieve() *sieve {
	return &sieve{values: mask.NewSet([]mask.Secret{{Name: "STAND-IN", Value: []byte(value)}}), unusual: value}
}

func TestValueIsReplacedHoweverTheReplyIsCut(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, text := range []string{value, "a " + value + "\n" + value + value, long + value + long} {
		for size := 1; size <= 40; size++ {
			var out []byte
			s := newSieve()
			for piece := range slices.Chunk([]byte(text), size) {
				out = append(out, s.pass(piece, false)...)
			}
			if got := string(append(out, s.pass(nil, true)...)); got != strings.ReplaceAll(text, value, "STAND-IN") {
				t.Fatalf("in pieces of %d: got %q", size, got)
			}
		}
	}
}

func TestRightAndWrongGuessesAreCutAlike(t *testing.T) {
	for _, before := range []string{"no such page: ", strings.Repeat("x", 1000)} {
		for n := 1; n < len(value); n++ {
			right, wrong := newSieve().pass([]byte(before+value[:n]), false), newSieve().pass([]byte(before+value[:n-1]+"Z"), false)
			if len(right) != len(wrong) {
				t.Errorf("a right guess of %d bytes releases %d, and a wrong one %d", n, len(right), len(wrong))
			}
		}
	}
}

func TestLastWordPassesOnceTheReplyPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, server := io.Pipe()
		body := &sievedBody{source: source, sieve: *newSieve(), atEnd: func() {}}
		go func() { _, _ = io.WriteString(server, "one two") }()
		got := make([]byte, len("one two"))
		if _, err := io.ReadFull(body, got); err != nil || string(got) != "one two" {
			t.Errorf("got %q, %v", got, err)
		}
		server.Close()
	})
}

func TestWebSocketIsCutBeforeAnyOfAValue(t *testing.T) {
	frame := func(first byte, payload string) string {
		return string([]byte{first, 126, byte(len(payload) >> 8), byte(len(payload))}) + payload
	}
	harmless := frame(0x81, "ends like a dummy") + "\x89\x00"
	for _, frames := range []string{
		frame(0x81, value), frame(0x01, value[:15]) + frame(0x80, value[15:]), frame(0x82, strings.Repeat("x", 32<<10-15)+value), frame(0xc1, "compressed"),
	} {
		conn := struct {
			io.Reader
			io.WriteCloser
		}{Reader: iotest.OneByteReader(strings.NewReader(harmless + frames))}
		got, err := io.ReadAll(&watchedSocket{ReadWriteCloser: conn, values: newSieve().values})
		if rest, whole := bytes.CutPrefix(got, []byte(harmless)); err == nil || !whole || bytes.Contains(rest, []byte("d")) {
			t.Errorf("got %.100q, %v", got, err)
		}
	}
}
