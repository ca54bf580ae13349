package certs

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strconv"
)

// The contents of object identifiers.
const (
	oidData            = "\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"             // 1.2.840.113549.1.7.1
	oidCertBag         = "\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03"     // 1.2.840.113549.1.12.10.1.3
	oidX509Certificate = "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"         // 1.2.840.113549.1.9.22.1
	oidFriendlyName    = "\x2a\x86\x48\x86\xf7\x0d\x01\x09\x14"             // 1.2.840.113549.1.9.20
	oidTrustedByJava   = "\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01" // 2.16.840.1.113894.746875.1.1
	oidAnyUsage        = "\x55\x1d\x25\x00"                                 // 2.5.29.37.0
)

// ReadJavaStore calls found with each certificate of a JKS file, or of a PKCS #12 file that is not encrypted, in a
// buffer that it then reuses. Those are the two formats of a JDK's cacerts, and both hold certificates as they are.
func ReadJavaStore(store io.Reader, found func(certificate []byte)) {
	r := bufio.NewReaderSize(store, 2*maxCertificateBytes)
	for {
		if r.Buffered() < maxCertificateBytes {
			_, _ = r.Peek(maxCertificateBytes) // which fills the buffer, unless the store ends
		}
		ahead, _ := r.Peek(r.Buffered())
		if len(ahead) == 0 {
			return
		}
		certificate := leadingCertificate(ahead)
		if certificate != nil {
			found(certificate)
		}
		_, _ = r.Discard(max(1, len(certificate))) // they are in the buffer
	}
}

// WriteJavaStore writes a trust store. It is PKCS #12 with no check, so Java opens it with any password or none.
// It calls each twice, to measure and then to write, and so never holds more than one certificate.
func WriteJavaStore(to io.Writer, each func(add func(certificate []byte))) error {
	var bag []byte
	count, size := 0, 0
	each(func(certificate []byte) {
		count++
		bag = appendBag(bag[:0], certificate, count)
		size += len(bag)
	})
	w := bufio.NewWriterSize(to, 2*maxCertificateBytes)
	_, _ = w.Write(storeHead(size)) // Flush reports it
	count = 0
	each(func(certificate []byte) {
		count++
		bag = appendBag(bag[:0], certificate, count)
		size -= len(bag)
		_, _ = w.Write(bag)
	})
	if size != 0 {
		return errors.New("the certificates have changed meanwhile")
	}
	return w.Flush()
}

// storeHead returns all of a store but its bags. Each element ends with those, so it is built from them outwards.
func storeHead(bagsSize int) (head []byte) {
	prepend := func(tag byte, first []byte) {
		head = slices.Concat(appendHeader(nil, tag, len(first)+len(head)+bagsSize), first, head)
	}
	for range 2 { // the bags' safe, and the list of safes
		prepend(tagSequence, nil)
		prepend(tagOctetString, nil)
		prepend(tagExplicit0, nil)
		prepend(tagSequence, appendOID(nil, oidData))
	}
	const version = 3
	prepend(tagSequence, []byte{tagInteger, 1, version})
	return head
}

// appendBag appends an authority, whose alias is its number.
func appendBag(b, certificate []byte, number int) []byte {
	bag := len(b)
	b = appendOID(b, oidCertBag)
	value := len(b)
	b = appendOID(b, oidX509Certificate)
	content := len(b)
	b = enclose(append(b, certificate...), content, tagOctetString, tagExplicit0)
	b = enclose(b, value, tagSequence, tagExplicit0)

	attributes := len(b)
	b = appendOID(b, oidFriendlyName)
	alias := len(b)
	for _, digit := range []byte(strconv.Itoa(number)) {
		b = append(b, 0, digit)
	}
	b = enclose(enclose(b, alias, tagBMPString, tagSet), attributes, tagSequence)
	trusted := len(b)
	b = appendOID(b, oidTrustedByJava)
	usages := len(b)
	b = enclose(enclose(appendOID(b, oidAnyUsage), usages, tagSet), trusted, tagSequence)
	return enclose(enclose(b, attributes, tagSet), bag, tagSequence)
}
