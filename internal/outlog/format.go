// Package outlog stores one command's output and ending in one file.
//
// The guest appends with a [Writer] while the server reads with a [Reader].
// They share no lock, and either may die at any moment.
//
// A cursor is a byte offset into the output, and maps to a place in the file by
// arithmetic alone, so there is no index to rebuild or to distrust:
//
//	header | segment | segment | ...
//	segment = 64 KiB of output | 8 KiB of tags, one bit a byte, set for stderr
//
// The first segments hold the start of the output for good. The rest form a
// ring that holds its newest part. The header is rewritten after each append,
// and only what it counts exists.
package outlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const (
	segmentBytes = 64 << 10
	tagBytes     = segmentBytes / 8
	headerBytes  = 64
	magic        = "SLG1"
)

// The bounds of a log's cap.
const (
	MinCap = 4 * segmentBytes
	MaxCap = 1 << 40
)

// A Stream is one of a command's two outputs.
type Stream uint8

// The streams, by their tag bit.
const (
	Stdout Stream = iota
	Stderr
)

func (s Stream) String() string {
	if s == Stderr {
		return api.Stderr
	}
	return api.Stdout
}

// An Ending says how a command ended. It is zero while the command runs.
type Ending struct {
	Reason   api.Reason     `json:"reason"`
	ExitCode int            `json:"exit_code,omitempty"`
	Signal   syscall.Signal `json:"signal,omitempty"`
	Limit    api.Limit      `json:"limit,omitempty"`
	At       time.Time      `json:"at"`
}

// Limits are those that an ending can name. A header has the index, so add only at the end.
var Limits = []api.Limit{"", api.LimitMemory, api.LimitProcesses, api.LimitDisk, api.LimitWorkspace, api.LimitHostDisk}

// State is what a log says about its command.
type State struct {
	Size      int64 // bytes appended, dropped ones included
	Unwritten int64 // bytes that the disk refused, which have no cursor
	PID       int   // of the command in its sandbox
	Ending    Ending
}

type header struct {
	State
	head, ring int64 // in segments
}

// position returns where the byte at a cursor is stored, and where its tag is.
func (h *header) position(cursor int64) (data, tag int64) {
	segment, within := cursor/segmentBytes, cursor%segmentBytes
	if segment >= h.head {
		segment = h.head + (segment-h.head)%h.ring
	}
	base := headerBytes + segment*(segmentBytes+tagBytes)
	return base + within, base + segmentBytes + within/8
}

// hole returns the cursors that are no longer stored. The ring's oldest segment
// counts as gone from the moment that the next append could overwrite it.
func (h *header) hole() (from, to int64) {
	from = h.head * segmentBytes
	return from, max(from, (h.Size/segmentBytes-h.ring+1)*segmentBytes)
}

var order = binary.LittleEndian

func (h *header) encode() []byte {
	b := make([]byte, headerBytes)
	copy(b, magic)
	order.PutUint32(b[4:], uint32(h.head))
	order.PutUint32(b[8:], uint32(h.ring))
	order.PutUint32(b[12:], uint32(h.PID))
	order.PutUint64(b[16:], uint64(h.Size))
	order.PutUint64(b[24:], uint64(h.Unwritten))
	if e := h.Ending; e.Reason != "" {
		order.PutUint64(b[32:], uint64(e.At.UnixMicro()))
		b[40] = byte(e.ExitCode)
		b[41] = byte(e.Signal)
		copy(b[42:59], e.Reason)
		b[59] = byte(max(slices.Index(Limits, e.Limit), 0))
	}
	order.PutUint32(b[60:], crc32.ChecksumIEEE(b[:60]))
	return b
}

// ErrDamaged means that a file is not a log, or no longer one.
var ErrDamaged = errors.New("the output log is damaged")

func decodeHeader(b []byte) (header, error) {
	if string(b[:4]) != magic || order.Uint32(b[60:]) != crc32.ChecksumIEEE(b[:60]) {
		return header{}, ErrDamaged
	}
	h := header{head: int64(order.Uint32(b[4:])), ring: int64(order.Uint32(b[8:]))}
	h.PID = int(order.Uint32(b[12:]))
	h.Size = int64(order.Uint64(b[16:]))
	h.Unwritten = int64(order.Uint64(b[24:]))
	if reason := bytes.TrimRight(b[42:59], "\x00"); len(reason) > 0 {
		h.Ending = Ending{
			Reason:   api.Reason(reason),
			ExitCode: int(b[40]),
			Signal:   syscall.Signal(b[41]),
			At:       time.UnixMicro(int64(order.Uint64(b[32:]))).UTC(),
		}
		if int(b[59]) < len(Limits) {
			h.Ending.Limit = Limits[b[59]]
		}
	}
	if h.ring < 2 || h.Size < 0 || h.Size > 1<<60 || h.Unwritten < 0 {
		return header{}, ErrDamaged
	}
	return h, nil
}
