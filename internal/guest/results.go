package guest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	// maxResultBytes bounds all the formats of one result, as its driver sends them.
	maxResultBytes = 16 << 20
	// maxTextBytes bounds its plain text, which is cut where another format is left out.
	maxTextBytes = 4 << 20
	// maxErrorBytes bounds each part of an error.
	maxErrorBytes = 64 << 10
	maxNoteBytes  = 256
	maxResults    = 1000
	maxNotes      = 8
)

var errBadFrame = errors.New("the driver has sent what is no frame")

func readFrameHeader(frames *bufio.Reader) (name string, size int, err error) {
	line, err := frames.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return "", 0, err
	}
	name, digits, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
	if size, err = strconv.Atoi(digits); err != nil || size < 0 {
		return "", 0, errBadFrame
	}
	return name, size, nil
}

func readFrameContent(frames *bufio.Reader, size, limit int) ([]byte, error) {
	content := make([]byte, min(size, limit))
	_, err := io.ReadFull(frames, content)
	if err == nil {
		_, err = frames.Discard(size - len(content))
	}
	return content, err
}

// results turns a driver's frames into the entries of one cell's results file. It masks them before it cuts them.
type results struct {
	file    serverFile
	secrets *atomic.Pointer[mask.Set]
	limit   int64
	size    int64
	count   int
	notes   []string
	failed  bool // the cell has had an error
	lost    bool // the disk has refused an entry

	// These are of the result or the error whose frames are coming.
	result      api.Result
	fault       api.CodeError
	taken       int
	showsSecret bool
}

func newResults(file serverFile, logCap int64, secrets *atomic.Pointer[mask.Set]) *results {
	return &results{file: file, limit: min(logCap, guestapi.MaxResultsBytes), secrets: secrets}
}

func (r *results) masks() bool { return r.secrets.Load() != nil }

// read takes frames until the driver says that the cell is done. It asks cursor for each result's place in the output,
// and calls displayed after each but the main one.
func (r *results) read(frames *bufio.Reader, cursor func() int64, displayed func()) error {
	for {
		name, size, err := readFrameHeader(frames)
		if err == nil {
			err = r.takeContent(frames, name, size)
		}
		switch {
		case err != nil || name == "done":
			return err
		case name == "display":
			r.addResult(false, cursor())
			displayed()
		case name == "result":
			r.addResult(true, cursor())
		case name == "error" && !r.failed:
			r.failed = true
			r.add(guestapi.Entry{Error: &r.fault})
		}
	}
}

func (r *results) takeContent(frames *bufio.Reader, name string, size int) (err error) {
	switch name {
	case "text":
		r.result.Text, err = r.readText(frames, size, maxTextBytes)
	case "name":
		r.fault.Name, err = r.readText(frames, size, maxNoteBytes)
	case "value":
		r.fault.Value, err = r.readText(frames, size, maxErrorBytes)
	case "traceback":
		r.fault.Traceback, err = r.readText(frames, size, maxTextBytes)
		r.fault.Traceback = text.Ends(r.fault.Traceback, maxErrorBytes) // its end matters most
	case "note":
		var note string
		note, err = r.readText(frames, size, maxNoteBytes)
		r.note(note)
	case "drawn":
		_, err = r.readText(frames, size, maxTextBytes)
	case "display", "result", "error", "done":
		_, err = frames.Discard(size)
	default:
		err = r.readFormat(frames, name, size)
	}
	return err
}

// readText returns a frame's content, masked and then cut to about limit bytes.
func (r *results) readText(frames *bufio.Reader, size, limit int) (string, error) {
	set := r.secrets.Load()
	reach := utf8.UTFMax
	if set != nil {
		reach += set.Reach()
	}
	window, err := readFrameContent(frames, size, limit+reach)
	if err != nil {
		return "", err
	}
	part, next, masked := maskPart(set, window, 0, limit)
	shortened := set.MaskStarts(string(part))
	r.showsSecret = r.showsSecret || masked || shortened != string(part)
	content, _ := text.Encode([]byte(shortened), api.UTF8)
	if next < size {
		content += fmt.Sprintf("\n[... %d more bytes were not kept ...]", size-next)
	}
	return content, nil
}

// readFormat takes a format that is of use only as a whole.
func (r *results) readFormat(frames *bufio.Reader, name string, size int) error {
	asText := fieldOf(guestapi.TextFormats(&r.result), name)
	asValue := fieldOf(guestapi.ValueFormats(&r.result), name)
	asBytes := fieldOf(guestapi.BinaryFormats(&r.result), name)
	if asText == nil && asValue == nil && asBytes == nil {
		return errBadFrame
	}
	if size > maxResultBytes-maxTextBytes-r.taken {
		r.omit(name, fmt.Sprintf("A format that would take its result past %d MiB was not kept; "+
			"write that value to a file.", maxResultBytes>>20))
		_, err := frames.Discard(size)
		return err
	}
	r.taken += size
	content, err := readFrameContent(frames, size, size)
	set := r.secrets.Load()
	if set != nil {
		masked := []byte(set.MaskStarts(set.Mask(string(content))))
		r.showsSecret = r.showsSecret || !bytes.Equal(masked, content)
		content = masked
	}
	switch {
	case asBytes != nil:
		*asBytes = content
	case asText != nil:
		*asText, _ = text.Encode(content, api.UTF8)
	case utf8.Valid(content) && json.Valid(content):
		*asValue = content
	default: // a mark stands for a number, or for more than one string
		r.omit(name, "A format was left out, since it was not valid JSON once secrets were masked.")
	}
	return err
}

func fieldOf[T any](formats []guestapi.Format[T], name string) *T {
	for _, format := range formats {
		if format.Name == name {
			return format.Field
		}
	}
	return nil
}

func (r *results) omit(format, why string) {
	if !slices.Contains(r.result.Omitted, format) {
		r.result.Omitted = append(r.result.Omitted, format)
	}
	r.note(why)
}

func (r *results) note(note string) {
	if len(r.notes) < maxNotes && !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

func (r *results) addResult(isMain bool, cursor int64) {
	for _, format := range guestapi.BinaryFormats(&r.result) {
		if r.showsSecret && *format.Field != nil {
			*format.Field = nil
			r.omit(format.Name, "A picture was left out, since it shows a secret.")
		}
	}
	r.result.IsMainResult = isMain
	line := encodeEntry(guestapi.Entry{Result: &r.result, After: cursor})
	r.result, r.taken, r.showsSecret = api.Result{}, 0, false
	// Escapes can make a line several times as long as its formats.
	const maxLineBytes = maxResultBytes * 3 / 2
	if len(line) > maxLineBytes || r.size+int64(len(line)) > r.limit || r.count >= maxResults && !isMain {
		r.note(fmt.Sprintf("Some results were not kept, since a cell keeps %d, and %d KiB in all; "+
			"write them to files.", maxResults, r.limit>>10))
		return
	}
	r.count++
	r.write(line)
}

func (r *results) add(entry guestapi.Entry) { r.write(encodeEntry(entry)) }

func encodeEntry(entry guestapi.Entry) []byte {
	line, _ := text.JSON(entry) // its JSON has been checked
	return append(line, '\n')
}

// write adds a line. The next one overwrites any part of it that a full disk leaves, which has no line break.
func (r *results) write(line []byte) {
	if _, err := r.file.WriteAt(line, r.size); err != nil {
		r.lost = true
		r.note("Some results are lost, because the server's disk was full.")
		return
	}
	r.size += int64(len(line))
}

// finish closes the file, and reports whether it has all that it should.
func (r *results) finish(died bool) (complete bool) {
	if died || r.notes != nil {
		r.add(guestapi.Entry{Died: died, Note: strings.Join(r.notes, " ")})
	}
	r.file.Close()
	return !r.lost
}
