package sshrun

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sublet-sh/sublet/internal/text"
)

// The markers that can start a line of known_hosts.
const (
	markerRevoked   = "@revoked"
	markerAuthority = "@cert-authority"
)

// maxHostKeys bounds what one host adds to every sandbox's known_hosts.
const maxHostKeys = 32

// SelectHostKeys returns the keys that a .pub file or a known_hosts file has for the host at address.
// Its error holds nothing of the file, which may be a private key by mistake.
//
// It does not use [knownhosts.New], which reads only from paths, skips a damaged @revoked line,
// and lets "!web*" fail to exclude "web".
func SelectHostKeys(file, address string) (HostKeys, error) {
	lines, err := text.FromFile([]byte(file))
	if err != nil {
		return nil, err
	}
	if strings.Contains(lines, "PRIVATE KEY-----") {
		return nil, errors.New("it is a private key")
	}
	s := selection{name: knownhosts.Normalize(address)}
	for i, line := range strings.Split(lines, "\n") {
		if err := s.read(strings.Fields(line)); err != nil {
			return nil, fmt.Errorf("line %d %w", i+1, err)
		}
	}
	return s.result()
}

// A selection collects what a file says of one host.
type selection struct {
	// name is the host as known_hosts writes it.
	name          string
	keys, revoked HostKeys

	hasNamelessKey, hasOtherHost, hasAuthority bool
}

var errNotAKey = errors.New("is not a public key")

func (s *selection) read(fields []string) error {
	switch {
	case len(fields) == 0 || fields[0][0] == '#':
	case fields[0] == markerRevoked:
		// A revoked key is refused whichever hosts its line names.
		key, err := parsePublicKey(fields[min(2, len(fields)):])
		if err != nil {
			return err
		}
		if certificate, ok := key.(*ssh.Certificate); ok {
			key = certificate.Key
		}
		s.revoked = append(s.revoked, key)
	case fields[0] == markerAuthority:
		s.hasAuthority = s.hasAuthority || len(fields) > 1 && namesHost(fields[1], s.name)
	case fields[0][0] == '@':
		return errors.New("has a marker that is neither @revoked nor @cert-authority")
	case len(fields) > 1 && strings.HasPrefix(fields[1], "AAAA"): // as every key starts, so no host comes first
		s.hasNamelessKey = true
		return s.add(fields)
	case len(fields) < 3:
		return errNotAKey
	case namesHost(fields[0], s.name):
		return s.add(fields[1:])
	default:
		s.hasOtherHost = true
	}
	return nil
}

func (s *selection) add(fields []string) error {
	key, err := parsePublicKey(fields)
	if err != nil {
		return err
	}
	if _, ok := key.(*ssh.Certificate); ok {
		return errors.New("is a certificate, which cannot be pinned")
	}
	if !s.keys.has(key) {
		s.keys = append(s.keys, key)
	}
	if len(s.keys) > maxHostKeys {
		return fmt.Errorf("is past the limit of %d keys for one host", maxHostKeys)
	}
	return nil
}

func (s *selection) result() (HostKeys, error) {
	found := len(s.keys)
	keys := slices.DeleteFunc(s.keys, s.revoked.has)
	switch {
	case s.hasNamelessKey && s.hasOtherHost:
		return nil, errors.New("it has lines for other hosts, and a key with no host, which could be anyone's")
	case len(keys) > 0:
		return keys, nil
	case found > 0:
		return nil, fmt.Errorf("each of its keys for %s is revoked", s.name)
	case s.hasAuthority:
		return nil, fmt.Errorf("it has only a @cert-authority for %s, which cannot be pinned", s.name)
	case s.hasOtherHost:
		return nil, fmt.Errorf("none of its lines is for %s", s.name)
	}
	return nil, errors.New("there is no key in it")
}

// parsePublicKey reads a key's type and its base64, which a comment may follow.
func parsePublicKey(fields []string) (ssh.PublicKey, error) {
	if len(fields) < 2 {
		return nil, errNotAKey
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(fields[0] + " " + fields[1]))
	if err != nil || key.Type() != fields[0] {
		return nil, errNotAKey
	}
	return key, nil
}

// namesHost reports whether the first field of a line of known_hosts covers a host, as sshd(8) defines it.
func namesHost(field, name string) bool {
	if hashed, ok := strings.CutPrefix(field, "|1|"); ok {
		encodedSalt, sum, _ := strings.Cut(hashed, "|")
		salt, err := base64.StdEncoding.DecodeString(encodedSalt)
		mac := hmac.New(sha1.New, salt)
		mac.Write([]byte(name))
		return err == nil && sum == base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	named := false
	for pattern := range strings.SplitSeq(strings.ToLower(field), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		// Only * and ? are wildcards, and what is left cannot be malformed.
		pattern = strings.ReplaceAll(strings.ReplaceAll(pattern, `\`, `\\`), "[", `\[`)
		matches, _ := path.Match(pattern, name)
		if matches && negated {
			return false
		}
		named = named || matches
	}
	return named
}
