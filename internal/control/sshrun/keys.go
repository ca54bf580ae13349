package sshrun

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sublet-sh/sublet/internal/text"
)

// ParseKey reads a private key. Its error holds nothing of the key.
func ParseKey(value []byte) (ssh.Signer, error) {
	lines, err := text.FromFile(value)
	if err != nil {
		return nil, errors.New("is in UTF-16; save the key as UTF-8, and store it again")
	}
	key, err := ssh.ParsePrivateKey([]byte(strings.TrimSpace(lines)))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New(`has a passphrase; store a copy without one, from "ssh-keygen -p"`)
	} else if err != nil {
		return nil, errors.New("is not a private key in OpenSSH's format or in PEM")
	}
	return key, nil
}

// HostKeys are the public keys of one host.
type HostKeys []ssh.PublicKey

// ParseHostKeys reads what [HostKeys.String] wrote.
func ParseHostKeys(lines string) (keys HostKeys, err error) {
	for line := range strings.SplitSeq(lines, "\n") {
		key, err := parsePublicKey(strings.Fields(line))
		if err != nil {
			return nil, fmt.Errorf("a host's pinned key %w", err)
		}
		keys = append(keys, key)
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
	return slices.ContainsFunc(keys, func(pinned ssh.PublicKey) bool {
		return bytes.Equal(pinned.Marshal(), key.Marshal())
	})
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
