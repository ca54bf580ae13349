package certs

import (
	"bytes"
	"encoding/binary"
)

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

// header returns what goes before an element's content.
func header(tag byte, length int) []byte {
	if length < longLength {
		return []byte{tag, byte(length)}
	}
	digits := bytes.TrimLeft(binary.BigEndian.AppendUint32(nil, uint32(length)), "\x00")
	return append([]byte{tag, longLength + byte(len(digits))}, digits...)
}

func element(tag byte, parts ...[]byte) []byte {
	content := bytes.Join(parts, nil)
	return append(header(tag, len(content)), content...)
}
