package mcp

import (
	"bytes"
	"encoding/binary"
	"image"
)

// An orientation is EXIF's number for how a photo must be turned or mirrored, from 1 to 8.
type orientation uint16

const upright orientation = 1

// orientationOf returns that of a JPEG, by the segments before its pixels.
func orientationOf(data []byte) orientation {
	const exifSegment = 0xe1
	for marker, content := range segmentsOf(data) {
		if tiff, isEXIF := bytes.CutPrefix(content, []byte("Exif\x00\x00")); isEXIF && marker == exifSegment {
			return orientationInTIFF(tiff)
		}
	}
	return upright
}

func orientationInTIFF(tiff []byte) orientation {
	const headerBytes, entryBytes, orientationTag = 8, 12, 0x0112
	if len(tiff) < headerBytes {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(uint64(order.Uint32(tiff[4:])), uint64(len(tiff)-2)):]
	entries := directory[2:min(2+entryBytes*int(order.Uint16(directory)), len(directory))]
	for ; len(entries) >= entryBytes; entries = entries[entryBytes:] {
		if o := orientation(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && o >= 1 && o <= 8 {
			return o
		}
	}
	return upright
}

func (o orientation) swapsSides() bool { return o >= 5 }

// size returns the size that a picture has once it is upright.
func (o orientation) size(stored image.Point) image.Point {
	if o.swapsSides() {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// apply returns a picture upright.
func (o orientation) apply(stored *image.RGBA) *image.RGBA {
	if o == upright {
		return stored
	}
	size := stored.Rect.Size()
	turned := image.NewRGBA(image.Rectangle{Max: o.size(size)})
	mirrorsX, mirrorsY := o == 2 || o == 3 || o == 7 || o == 8, o == 3 || o == 4 || o == 6 || o == 7
	for y := range size.Y {
		for x := range size.X {
			to := image.Pt(x, y)
			if mirrorsX {
				to.X = size.X - 1 - x
			}
			if mirrorsY {
				to.Y = size.Y - 1 - y
			}
			to = o.size(to)
			turned.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return turned
}
