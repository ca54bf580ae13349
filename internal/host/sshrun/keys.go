package sshrun

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const byteOrderMark = "\uFEFF"

// ParseKey reads a private key. Its error holds nothing of the key.
func ParseKey(value []byte) (ssh.Signer, error) {
	key, err := ssh.ParsePrivateKey(bytes.TrimSpace(bytes.TrimPrefix(value, []byte(byteOrderMark))))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New(`has a passphrase; store a copy without one, from "ssh-keygen -p"`)
	} else if err != nil {
		return nil, errors.New("is not a private key in OpenSSH's format or in PEM")
	}
	return key, nil
}

// HostKeys are the public keys of one host.
type HostKeys []ssh.PublicKey

// ParseHostKeys reads lines as in a .pub file or in known_hosts, whose host names it ignores.
func ParseHostKeys(text string) (keys HostKeys, err error) {
	for i, line := range strings.Split(strings.TrimPrefix(text, byteOrderMark), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// It takes a line's host names for options. A marker such as @revoked would change the meaning.
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if _, certificate := key.(*ssh.Certificate); err != nil || certificate || line[0] == '@' {
			return nil, fmt.Errorf("line %d is not a public key", i+1)
		}
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("there is no key in it")
	}
	return keys, nil
}

// String returns the keys in the form of a .pub file, a line each.
func (keys HostKeys) String() string {
	var lines []byte
	for _, key := range keys {
		lines = append(lines, ssh.MarshalAuthorizedKey(key)...)
	}
	return string(bytes.TrimSpace(lines))
}

// KnownAs returns the lines of known_hosts that pin the keys for an address.
func (keys HostKeys) KnownAs(address string) (lines string) {
	for _, key := range keys {
		lines += knownhosts.Line([]string{address}, key) + "\n"
	}
	return lines
}

func (keys HostKeys) has(key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(pinned ssh.PublicKey) bool { return bytes.Equal(pinned.Marshal(), key.Marshal()) })
}

// algorithms keeps a host with several keys from proving one that is not pinned.
func (keys HostKeys) algorithms() (names []string) {
	for _, key := range keys {
		if key.Type() == ssh.KeyAlgoRSA {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else {
			names = append(names, key.Type())
		}
	}
	return names
}
