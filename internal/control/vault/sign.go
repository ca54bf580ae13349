package vault

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
)

// Sign returns the MAC of a message, under a key that is derived from the master key
// for one purpose. A change of the master key voids all that was signed before.
func (v *Vault) Sign(purpose, message string) []byte {
	v.mu.RLock()
	defer v.mu.RUnlock()
	derived, _ := hkdf.Key(sha256.New, v.key[:], nil, purpose, sha256.Size) // only a longer one can fail
	mac := hmac.New(sha256.New, derived)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}
