package certs

import (
	"math/bits"
	"slices"
)

// maxCertificateBytes is four times the size of the largest usual authority's.
const maxCertificateBytes = 8 << 10

// The tags of DER.
const (
	tagInteger     = 0x02
	tagBitString   = 0x03
	tagOctetString = 0x04
	tagOID         = 0x06
	tagBMPString   = 0x1e
	tagSequence    = 0x30
	tagSet         = 0x31
	tagExplicit0   = 0xa0
)

// longLength marks a length's first byte as the number of bytes that hold the length.
const longLength = 0x80

// split returns the content of the element that data starts with, if it has the given tag, and what follows it.
func split(data []byte, tag byte) (content, rest []byte, ok bool) {
	if len(data) < 2 || data[0] != tag {
		return nil, nil, false
	}
	length, data := int(data[1]), data[2:]
	if length >= longLength {
		digits := length - longLength
		if digits > 3 || digits > len(data) {
			return nil, nil, false
		}
		length = 0
		for _, digit := range data[:digits] {
			length = length<<8 | int(digit)
		}
		data = data[digits:]
	}
	if length > len(data) {
		return nil, nil, false
	}
	return data[:length], data[length:], true
}

// leadingCertificate returns the certificate that data starts with, or nil.
func leadingCertificate(data []byte) []byte {
	parts, after, ok := split(data, tagSequence)
	// What is signed, the algorithm, and the signature.
	for _, tag := range [...]byte{tagSequence, tagSequence, tagBitString} {
		if ok {
			_, parts, ok = split(parts, tag)
		}
	}
	if !ok || len(parts) > 0 {
		return nil
	}
	return data[:len(data)-len(after)]
}

// appendHeader appends what goes before an element's content.
func appendHeader(b []byte, tag byte, length int) []byte {
	if length < longLength {
		return append(b, tag, byte(length))
	}
	digits := (bits.Len(uint(length)) + 7) / 8
	b = append(b, tag, longLength+byte(digits))
	for i := digits - 1; i >= 0; i-- {
		b = append(b, byte(length>>(8*i)))
	}
	return b
}

// enclose makes the end of b, from an offset on, the content of an element for each tag, the innermost first.
func enclose(b []byte, from int, tags ...byte) []byte {
	var header [8]byte
	for _, tag := range tags {
		b = slices.Insert(b, from, appendHeader(header[:0], tag, len(b)-from)...)
	}
	return b
}

func appendOID(b []byte, content string) []byte {
	return append(appendHeader(b, tagOID, len(content)), content...)
}
