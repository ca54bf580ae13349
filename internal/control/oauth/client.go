package oauth

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	clientPrefix     = "sbc_"
	maxClientIDBytes = 4096
	maxNameBytes     = 100
	publicClient     = "none"
)

// AuthMethods are the ways in which a client may prove who it is at the token endpoint.
var AuthMethods = []string{publicClient, "client_secret_basic", "client_secret_post"}

// GrantTypes are what a client may trade for tokens.
var GrantTypes = []string{"authorization_code", "refresh_token"}

// Metadata is what a client says of itself, in a registration or a metadata document. Other fields are ignored.
type Metadata struct {
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
}

// A Registration answers a client that registers, as in RFC 7591.
type Registration struct {
	Metadata
	ClientID        string   `json:"client_id"`
	IssuedAt        int64    `json:"client_id_issued_at"`
	Secret          string   `json:"client_secret,omitempty"`
	SecretExpiresAt *int64   `json:"client_secret_expires_at,omitempty"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	Scope           string   `json:"scope"`
}

// A client is what a client's id leads to.
//
// A registered client's id is this, encoded. It is not signed, since anyone may register anything: whoever changes an
// id has only made another client, to which no code or token belongs. So it outlives a change of the master key.
type client struct {
	Name         string   `json:"n,omitempty"`
	RedirectURIs []string `json:"r"`
	SecretHash   string   `json:"s,omitempty"`
	// Nonce tells apart two clients that register alike.
	Nonce string `json:"u"`
}

// Register gives a client an id. It keeps those of its redirect URIs that can be used.
func Register(m Metadata) (Registration, error) {
	m.AuthMethod = cmp.Or(m.AuthMethod, "client_secret_basic")
	if !slices.Contains(AuthMethods, m.AuthMethod) {
		return Registration{}, Errorf(InvalidClientMetadata,
			"token_endpoint_auth_method must be one of %s", strings.Join(AuthMethods, ", "))
	}
	m.Name = printable(m.Name)
	m.RedirectURIs = slices.DeleteFunc(m.RedirectURIs, func(uri string) bool {
		_, usable := parseRedirect(uri)
		return !usable
	})
	if len(m.RedirectURIs) == 0 {
		return Registration{}, Errorf(InvalidRedirectURI, "redirect_uris needs an https URL, or an http URL on "+
			"localhost, of up to %d ASCII characters with no login and no fragment", maxURLBytes)
	}
	r := Registration{
		Metadata: m, IssuedAt: time.Now().Unix(), GrantTypes: GrantTypes, ResponseTypes: []string{"code"}, Scope: Scope,
	}
	c := client{Name: m.Name, RedirectURIs: m.RedirectURIs, Nonce: rand.Text()[:12]}
	if m.AuthMethod != publicClient {
		r.Secret = project.NewSecret()
		r.SecretExpiresAt = new(int64) // never
		c.SecretHash = project.Hash(r.Secret)
	}
	r.ClientID = clientPrefix + encode(c)
	if len(r.ClientID) > maxClientIDBytes {
		return Registration{}, Errorf(InvalidClientMetadata,
			"the redirect_uris do not fit in a client_id of %d bytes; register fewer", maxClientIDBytes)
	}
	return r, nil
}

var errUnknownClient = Errorf(InvalidClient,
	"client_id is neither a registered client nor the https URL of a metadata document; have the client register again")

func registeredClient(id string) (c client, err error) {
	encoded, isOurs := strings.CutPrefix(id, clientPrefix)
	if !isOurs || len(id) > maxClientIDBytes || !decode(encoded, &c) {
		return client{}, errUnknownClient
	}
	return c, nil
}

// Credentials are how a client names itself when it asks for tokens or revokes them.
type Credentials struct{ ID, Secret string }

func (given Credentials) check() error {
	if isDocumentURL(given.ID) {
		return nil
	}
	c, err := registeredClient(given.ID)
	if err == nil && c.SecretHash != "" && !matches(given.Secret, c.SecretHash) {
		return Errorf(InvalidClient, "client_secret is missing or wrong")
	}
	return err
}

// printable makes a client's name safe for a terminal, and unable to reorder the text around it.
func printable(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return text.Start(strings.Join(words, " "), maxNameBytes)
}

func encode[T client | approval](value T) string {
	encoded, _ := json.Marshal(value) // both are plain data
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func decode[T client | approval](encoded string, value *T) bool {
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	return err == nil && json.Unmarshal(decoded, value) == nil
}
