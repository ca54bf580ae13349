package port

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
)

// LocalDomain needs no set-up: browsers and curl send all names below it to loopback.
const LocalDomain = "localhost"

// A Site is the domain below which each port has an origin.
type Site struct {
	scheme, domain string
	port           string // with its colon, if any
}

// ParseSite reads a domain, which the server's own listener serves, or the URL of one that a proxy serves.
func ParseSite(setting string, serverPort uint16, serverHasTLS bool) (Site, error) {
	if !strings.Contains(setting, "://") {
		if !strings.Contains(setting, ":") {
			setting += ":" + strconv.Itoa(int(serverPort))
		}
		setting = map[bool]string{false: "http://", true: "https://"}[serverHasTLS] + setting
	}
	parsed, err := url.Parse(setting)
	if err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") &&
		strings.Trim(parsed.RequestURI(), "/") == "" {
		s := Site{scheme: parsed.Scheme, domain: egress.Canonical(strings.TrimPrefix(parsed.Hostname(), "*."))}
		s.port = strings.TrimPrefix(parsed.Host, parsed.Hostname())
		if s.domain != "" {
			return s, nil
		}
	}
	return Site{}, errors.New("give a domain such as apps.example.com, " +
		"or behind a proxy a URL such as https://apps.example.com")
}

// Secure reports whether visitors come by HTTPS.
func (s Site) Secure() bool { return s.scheme == "https" }

// Domain returns what follows the first label in the host of every port.
func (s Site) Domain() string { return s.domain + s.port }

// Origin returns the origin of a port. It leaves out the id's prefix, which no host name can hold.
func (s Site) Origin(at api.InPort) *url.URL {
	host := fmt.Sprintf("%d-%s.%s%s", at.Port, strings.TrimPrefix(at.SandboxID, store.SandboxPrefix), s.domain, s.port)
	return &url.URL{Scheme: s.scheme, Host: host}
}

// Locate returns the port that a Host header names, if any, and whether the host is kept for ports.
func (s Site) Locate(host string) (at api.InPort, reserved bool) {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	label, below := strings.CutSuffix(name, "."+s.domain)
	if !below {
		return at, false
	}
	digits, id, _ := strings.Cut(label, "-")
	number, err := strconv.ParseUint(digits, 10, 16)
	if err == nil && digits[0] != '0' && store.IsID(store.SandboxPrefix+id) {
		at.SandboxID = store.SandboxPrefix + id
		at.Port = int(number)
	}
	// Other names below localhost are the user's to give the API.
	return at, err == nil || s.domain != LocalDomain
}
