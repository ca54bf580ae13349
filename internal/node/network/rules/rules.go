// Package rules reads the rules by which the relay sets headers on a sandbox's HTTPS requests.
//
// A rule's text may itself be a key, so no error here repeats a value.
package rules

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

const maxTotalBytes = 256 << 10

// These bound the server's work for each request, whose reply it searches for some 30 forms of each value.
const (
	// MaxRuleBytes is for a rule's text, and again for the project's own secrets in it.
	MaxRuleBytes  = 32 << 10
	maxReferences = 32
)

// reservedHeaders say where a request goes or how it is framed, or keep its reply readable for the relay.
var reservedHeaders = []string{
	"Host", "Connection", "Upgrade", "Keep-Alive", "Proxy-Connection", "Te", "Trailer",
	"Content-Length", "Transfer-Encoding", "Accept-Encoding",
}

// A Rule has the headers for one host.
type Rule struct {
	Headers map[string]Template

	host  string
	hosts egress.List
	// base is the host without its wildcard.
	base       egress.Destination
	isWildcard bool
}

// A Set is all of a sandbox's rules.
type Set []Rule

// Parse checks rules and reads them. A value of [api.HiddenHeaderValue] is taken from the present rules.
func Parse(given []api.HeaderRule, present Set) (Set, error) {
	set := Set{}
	total := 0
	for i, g := range given {
		rule, err := parseRule(g, present)
		if err == nil && set.withHostOf(rule) != nil {
			err = errors.New("the host is that of an earlier rule")
		}
		if err != nil {
			return nil, api.Errorf(api.InvalidArgument, "in header rule %d, %v", i+1, err)
		}
		size, _ := rule.measure()
		total += size
		set = append(set, rule)
	}
	if total > maxTotalBytes {
		return nil, api.Errorf(api.TooLarge,
			"the header rules are larger than their limit of %d KiB", maxTotalBytes>>10)
	}
	return set, nil
}

func parseRule(given api.HeaderRule, present Set) (Rule, error) {
	rule := Rule{host: strings.ToLower(strings.TrimSpace(given.Host)), Headers: map[string]Template{}}
	base, isWildcard := strings.CutPrefix(rule.host, "*.")
	var isHost bool
	rule.base, isHost = egress.ParseDestination(base)
	rule.isWildcard = isWildcard
	var err error
	if rule.hosts, err = egress.ParseList([]string{rule.host}); err != nil || !isHost {
		return rule, errors.New("the host must be a name, *.name or one address, with an optional :port")
	}
	seen := map[string]bool{}
	for name, text := range given.Headers {
		canonical := http.CanonicalHeaderKey(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return rule, errors.New("a header's name is not one that HTTP allows")
		case slices.Contains(reservedHeaders, canonical):
			return rule, fmt.Errorf("%s is a header that no rule can set", canonical)
		case seen[canonical]:
			return rule, errors.New("two headers differ only in case")
		}
		seen[canonical] = true
		if text == api.HiddenHeaderValue {
			kept, found := present.withHostOf(rule).header(name)
			if !found {
				return rule, fmt.Errorf("%s stands for a present value, and the host has none for that header", text)
			}
			text = kept.text
		}
		if rule.Headers[name], err = parseTemplate(text); err != nil {
			return rule, err
		}
	}
	if size, references := rule.measure(); size > MaxRuleBytes || references > maxReferences {
		return rule, fmt.Errorf("the headers are past their limit of %d KiB, or of %d references to secrets",
			MaxRuleBytes>>10, maxReferences)
	}
	return rule, nil
}

func (r *Rule) measure() (size, references int) {
	for name, value := range r.Headers {
		size += len(name) + len(value.text)
		references += len(value.secrets)
	}
	return size, references
}

func (s Set) withHostOf(other Rule) *Rule {
	i := slices.IndexFunc(s, func(r Rule) bool { return r.base == other.base && r.isWildcard == other.isWildcard })
	if i < 0 {
		return nil
	}
	return &s[i]
}

func (r *Rule) header(name string) (Template, bool) {
	if r != nil {
		for other, value := range r.Headers {
			if strings.EqualFold(name, other) {
				return value, true
			}
		}
	}
	return Template{}, false
}

// For returns the headers of the most exact rule for a destination, if there is one.
func (s Set) For(to egress.Destination) map[string]Template {
	var best Rule
	for _, rule := range s {
		if rule.hosts.Gives(to) && (best.hosts == nil || rule.exactness() > best.exactness()) {
			best = rule
		}
	}
	return best.Headers
}

// exactness orders rules that match one destination. A wildcard's base is shorter than any name that it matches.
func (r *Rule) exactness() int { return 2*len(r.base.Name) + min(int(r.base.Port), 1) }

// Host returns the host as it was given, in lower case.
func (r *Rule) Host() string { return r.host }

// IsWithin reports whether a list has all the names that the rule matches.
func (r *Rule) IsWithin(hosts egress.List) bool {
	all := r.base
	if r.isWildcard {
		all.Name = "*." + all.Name
	}
	return hosts.Gives(all)
}

// Secrets returns the name of each secret in the rule once.
func (r *Rule) Secrets() (names []string) {
	for value := range maps.Values(r.Headers) {
		names = append(names, value.secrets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Whole returns the rules with their values, to be sealed.
func (s Set) Whole() []api.HeaderRule { return s.export(func(t Template) string { return t.text }) }

// Shown returns the rules as a caller may read them.
func (s Set) Shown() []api.HeaderRule { return s.export(Template.shown) }

func (s Set) export(textOf func(Template) string) []api.HeaderRule {
	var exported []api.HeaderRule
	for _, rule := range s {
		headers := map[string]string{}
		for name, value := range rule.Headers {
			headers[name] = textOf(value)
		}
		exported = append(exported, api.HeaderRule{Host: rule.host, Headers: headers})
	}
	return exported
}
