// Package bridge carries the server's calls to a guest that runs on a kernel of its own, over one socket.
//
// Neither a connection nor a descriptor of the host may enter such a sandbox, since its memory could then not be saved.
// So the [Host] end takes both from the server and keeps them, and the [Guest] end gets a [Stream] and a [File] in their
// place. The socket keeps the bounds of messages, and each message is one frame.
//
// Saving a sandbox changes nothing here. A restored one meets a new host, whose first frame names a new epoch: the
// guest's streams then end, as if its server had died, and its files lead nowhere until they are bound again.
//
// A saved guest can meet a newer host, so frames may only be added to.
package bridge

import (
	"encoding/binary"
	"errors"
)

type kind uint8

const (
	// kindHello is the host's first frame.
	kindHello kind = iota + 1

	// kindOpen begins a stream. From the guest, it names a listener in files.
	kindOpen
	kindData
	// kindCredit lets the other end send number more bytes.
	kindCredit
	kindEOF
	kindClose

	// These are the guest's calls. Each is answered with kindResult, whose number is negative for an errno.
	kindWriteAt
	kindModTime
	kindListen
	kindResult
	// kindRelease closes a file, and has no answer.
	kindRelease
)

const (
	maxData     = 64 << 10
	maxFiles    = 16
	headerBytes = 2 + 3*8
	maxFrame    = headerBytes + maxFiles*8 + maxData
)

// A handle stands for a file that the host keeps.
type handle = uint64

type frame struct {
	kind  kind
	epoch uint64
	// id is that of a stream or a call.
	id     uint64
	number int64
	files  []handle
	data   []byte
}

func (f frame) encode(to []byte) []byte {
	to = append(to, byte(f.kind), byte(len(f.files)))
	for _, word := range append([]uint64{f.epoch, f.id, uint64(f.number)}, f.files...) {
		to = binary.LittleEndian.AppendUint64(to, word)
	}
	return append(to, f.data...)
}

var errMalformed = errors.New("the other end of the bridge has broken its rules")

// decode returns a frame whose data is part of message.
func decode(message []byte) (frame, error) {
	if len(message) < headerBytes || message[1] > maxFiles || len(message) < headerBytes+8*int(message[1]) {
		return frame{}, errMalformed
	}
	word := func(n int) uint64 { return binary.LittleEndian.Uint64(message[2+8*n:]) }
	f := frame{kind: kind(message[0]), epoch: word(0), id: word(1), number: int64(word(2))}
	for n := range int(message[1]) {
		f.files = append(f.files, word(3+n))
	}
	f.data = message[headerBytes+8*len(f.files):]
	return f, nil
}
