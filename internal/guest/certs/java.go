package certs

import (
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

// ReadJavaStore calls found with each certificate of a JKS file, or of a PKCS #12 file that is not encrypted.
// Those are the two formats of a JDK's cacerts, and both hold their certificates as they are.
func ReadJavaStore(store []byte, found func(certificate []byte)) {
	for len(store) > 0 {
		certificate := leadingCertificate(store)
		if certificate != nil {
			found(certificate)
		}
		store = store[max(1, len(certificate)):]
	}
}

// A JavaStore builds a trust store. It is PKCS #12 with no check, so Java opens it with any password or none.
type JavaStore struct {
	bags  []byte
	count int
}

// Add adds an authority.
func (s *JavaStore) Add(certificate []byte) {
	s.count++
	var alias []byte
	for _, letter := range []byte("authority-" + strconv.Itoa(s.count)) {
		alias = append(alias, 0, letter)
	}
	content := element(tagExplicit0, element(tagOctetString, certificate))
	s.bags = append(s.bags, element(tagSequence,
		oid(oidCertBag),
		element(tagExplicit0, element(tagSequence, oid(oidX509Certificate), content)),
		element(tagSet,
			element(tagSequence, oid(oidFriendlyName), element(tagSet, element(tagBMPString, alias))),
			element(tagSequence, oid(oidTrustedByJava), element(tagSet, oid(oidAnyUsage)))),
	)...)
}

// Parts returns the store's file in two parts, which saves copying the large one.
func (s *JavaStore) Parts() (head, rest []byte) {
	// Each element ends with the bags, so the file is built from them outwards.
	enclose := func(tag byte, first []byte) {
		head = slices.Concat(header(tag, len(first)+len(head)+len(s.bags)), first, head)
	}
	for range 2 { // the bags' safe, and the list of safes
		enclose(tagSequence, nil)
		enclose(tagOctetString, nil)
		enclose(tagExplicit0, nil)
		enclose(tagSequence, oid(oidData))
	}
	const version = 3
	enclose(tagSequence, element(tagInteger, []byte{version}))
	return head, s.bags
}

func oid(content string) []byte { return element(tagOID, []byte(content)) }
