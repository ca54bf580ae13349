package sshaccess

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// newSandbox stands in for the id in a ticket that has none.
const newSandbox = "new"

// A Ticket lets one public key in. It travels, signed, as the name that the client logs in with.
// That name is no secret, since it is of no use without the private key.
type Ticket struct {
	// SandboxID is empty if each connection gets a new sandbox.
	SandboxID string
	// TokenID is the token in whose name the holder acts.
	TokenID string
	Expires time.Time
}

// Sign returns the name with which the holder of a key logs in.
func (k Keys) Sign(t Ticket, holder ssh.PublicKey) string {
	claim := fmt.Sprintf("%s.%s.%d", cmp.Or(t.SandboxID, newSandbox), t.TokenID, t.Expires.Unix())
	mac := hmac.New(sha256.New, k.tickets)
	fmt.Fprintf(mac, "%s %x", claim, holder.Marshal())
	return claim + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// Verify returns the ticket in a name, and whether that was signed for the key. The ticket may have expired.
func (k Keys) Verify(name string, holder ssh.PublicKey) (Ticket, bool) {
	parts := strings.SplitN(name, ".", 4)
	if len(parts) != 4 {
		return Ticket{}, false
	}
	seconds, _ := strconv.ParseInt(parts[2], 10, 64) // if it is no number, the signature differs
	t := Ticket{TokenID: parts[1], Expires: time.Unix(seconds, 0)}
	if parts[0] != newSandbox {
		t.SandboxID = parts[0]
	}
	if !hmac.Equal([]byte(name), []byte(k.Sign(t, holder))) {
		return Ticket{}, false
	}
	return t, true
}
