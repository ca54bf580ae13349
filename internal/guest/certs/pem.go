// Package certs reads and writes lists of certificates, in the formats in which programs take their authorities.
//
// It checks only a certificate's outline, since package crypto/x509 would add to the memory of every guest.
package certs

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
)

const (
	beginLine = "-----BEGIN CERTIFICATE-----"
	endLine   = "-----END CERTIFICATE-----"
)

// ReadPEM calls found with each certificate of a text, in a buffer that it then reuses.
// It passes over all else, such as a key or a damaged entry, for which some programs would refuse the whole list.
func ReadPEM(text io.Reader, found func(certificate []byte)) {
	var encoded, decoded []byte
	inside := false
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 2*maxCertificateBytes), bufio.MaxScanTokenSize)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		// Files that were joined without a final newline have both marks on one line.
		if inside && bytes.HasPrefix(line, []byte(endLine)) {
			var err error
			decoded, err = base64.StdEncoding.AppendDecode(decoded[:0], encoded)
			if certificate := leadingCertificate(decoded); err == nil && certificate != nil {
				found(certificate)
			}
			inside = false
		}
		if bytes.HasSuffix(line, []byte(beginLine)) {
			inside = true
			encoded = encoded[:0]
		} else if inside {
			encoded = append(encoded, line...)
		}
	}
}

// AppendPEM appends a certificate to a text.
func AppendPEM(text, certificate []byte) []byte {
	const bytesPerLine = 48
	text = append(text, beginLine+"\n"...)
	for len(certificate) > 0 {
		n := min(len(certificate), bytesPerLine)
		text = append(base64.StdEncoding.AppendEncode(text, certificate[:n]), '\n')
		certificate = certificate[n:]
	}
	return append(text, endLine+"\n"...)
}
