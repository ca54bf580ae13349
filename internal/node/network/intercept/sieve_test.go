package intercept

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sublet-sh/sublet/internal/mask"
)

const value = "dummy-Va!ue-0123456789"

func newSieve() *sieve {
	return &sieve{values: mask.NewSet([]mask.Secret{{Name: "STAND-IN", Value: []byte(value), Guarded: true}})}
}

func inPieces(s *sieve, text string, size int) string {
	var out []byte
	for piece := range slices.Chunk([]byte(text), size) {
		out = append(out, s.pass(piece, false)...)
	}
	return string(append(out, s.pass(nil, true)...))
}

func TestValueIsReplacedHoweverTheReplyIsCut(t *testing.T) {
	long := strings.Repeat("x", 1000)
	start := regexp.MustCompile("(d|du|dum|dumm|dummy|dummy-|dummy-V)STAND-IN")
	for _, text := range []string{value, "a " + value + "\n" + value + value, long + value + long} {
		want := strings.ReplaceAll(text, value, "STAND-IN")
		for size := 1; size <= 40; size++ {
			if got := inPieces(newSieve(), text, size); start.ReplaceAllString(got, "STAND-IN") != want {
				t.Fatalf("a stream in pieces of %d: got %q", size, got)
			}
			if got := inPieces(&sieve{values: newSieve().values, moreIsDue: true}, text, size); got != want {
				t.Fatalf("a reply of known length in pieces of %d: got %q", size, got)
			}
		}
	}
}

func TestAtMostSevenBytesOfAnyFormPassBeforeItsEnd(t *testing.T) {
	inBase64 := base64.RawStdEncoding.EncodeToString([]byte(value))
	for _, form := range []string{value, url.QueryEscape(value), hex.EncodeToString([]byte(value)), inBase64[:12] + "\r\n" + inBase64[12:28]} {
		s := newSieve()
		var passed []byte
		for i := range len(form) - 1 {
			passed = append(passed, s.pass([]byte{form[i]}, false)...)
		}
		if len(passed) > 7 {
			t.Errorf("%q of %q has passed", passed, form)
		}
	}
}

func TestRightAndWrongGuessesAreCutAlike(t *testing.T) {
	for _, before := range []string{"no such page: ", strings.Repeat("x", 1000)} {
		for n := 1; n < len(value); n++ {
			right, wrong := newSieve().pass([]byte(before+value[:n]), false), newSieve().pass([]byte(before+value[:n-1]+"Z"), false)
			// The first 8 bytes can only be guessed all at once.
			if len(right) != len(wrong) && n != mask.TriggerBytes {
				t.Errorf("a right guess of %d bytes releases %d, and a wrong one %d", n, len(right), len(wrong))
			}
		}
	}
}

func TestTextThatHoldsNoValuePassesAtOnce(t *testing.T) {
	for _, text := range []string{"one two", "ends like a dummy", "starts like " + value[:12] + "\n", value[:12] + strings.Repeat("x", 100)} {
		if got := string(newSieve().pass([]byte(text), false)); got != text {
			t.Errorf("of %q, only %q has passed", text, got)
		}
	}
}

func TestStartOfAValueIsDroppedIfTheReplyBreaksOff(t *testing.T) {
	source := io.MultiReader(strings.NewReader("key "+value[:len(value)-1]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got, err := io.ReadAll(&sievedReader{source: source, sieve: *newSieve()}); err == nil || string(got) != "key " {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWebSocketIsCutBeforeAnyOfAValue(t *testing.T) {
	frame := func(first byte, payload string) string {
		return string([]byte{first, 126, byte(len(payload) >> 8), byte(len(payload))}) + payload
	}
	harmless := frame(0x81, "ends like a dummy") + "\x89\x00"
	for _, frames := range []string{
		frame(0x81, value), frame(0x01, value[:15]) + frame(0x80, value[15:]), frame(0x82, strings.Repeat("x", 32<<10-15)+value), frame(0xc1, "compressed"),
		frame(0x81, value[:21]) + frame(0x81, value[21:]),
		frame(0x01, value[:20]) + "\x89\x01x" + strings.Repeat(frame(0, ""), 100) + frame(0x80, value[20:]),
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
