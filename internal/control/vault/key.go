package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/sublet-sh/sublet/internal/text"
)

// A key is a master key, for AES-256-GCM.
type key [32]byte

const checkPlace = "key check"

func newKey() (k key) {
	rand.Read(k[:])
	return k
}

// parseKey names the source of a bad key, and nothing of the key.
func parseKey(source, encoded string) (*key, error) {
	line, err := text.FromFile([]byte(encoded))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", source, err)
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(line))
	if err != nil || len(decoded) != len(key{}) {
		return nil, fmt.Errorf(`%s must be 32 bytes in base64, as from "openssl rand -base64 32"`, source)
	}
	return (*key)(decoded), nil
}

func (k *key) encode() string { return base64.StdEncoding.EncodeToString(k[:]) }

func (k *key) aead() cipher.AEAD {
	block, _ := aes.NewCipher(k[:]) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (k *key) seal(value []byte, place string) string {
	return base64.StdEncoding.EncodeToString(k.aead().Seal(nil, nil, value, []byte(place)))
}

func (k *key) open(sealed, place string) ([]byte, error) {
	ciphertext, err := base64.StdEncoding.DecodeString(sealed)
	if err != nil {
		return nil, err
	}
	return k.aead().Open(nil, nil, ciphertext, []byte(place))
}

// check returns something that only this key fits.
func (k *key) check() string { return k.seal(nil, checkPlace) }

// fits reports whether k, which may be nil, made check.
func (k *key) fits(check string) bool {
	if k == nil {
		return false
	}
	_, err := k.open(check, checkPlace)
	return err == nil
}
