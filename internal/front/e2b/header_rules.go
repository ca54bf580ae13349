package e2b

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
)

// hostRules are E2B's rules, by host.
type hostRules map[string][]hostRule

type hostRule struct {
	Transform struct {
		Headers map[string]string `json:"headers,omitempty"`
	} `json:"transform"`
}

const theirSecretStart = "${e2b.secrets."

var (
	theirSecret = regexp.MustCompile(`\$\{e2b\.secrets\.[^{}]*\}`)
	// ownReference matches what Secret.fill makes of a name alone, which it takes in lower case.
	ownReference = regexp.MustCompile(`\$\{` + api.VaultScheme + api.ProjectSecretService + `/([^A-Z{}]*\})`)
)

func inTheirForm(value string) string {
	value = ownReference.ReplaceAllString(value, "$${"+api.VaultScheme+"$1")
	return strings.ReplaceAll(value, "${"+api.VaultScheme, theirSecretStart)
}

// ours returns the rules as an operation takes them. Of two values for one header of a host, the later counts.
func (h hostRules) ours() (converted []api.HeaderRule, err error) {
	for _, host := range slices.Sorted(maps.Keys(h)) {
		headers := map[string]string{}
		for _, rule := range h[host] {
			for name, value := range rule.Transform.Headers {
				maps.DeleteFunc(headers, func(other, _ string) bool { return strings.EqualFold(other, name) })
				headers[name] = theirSecret.ReplaceAllStringFunc(value, ourReference)
				if strings.Contains(headers[name], "${e2b.") {
					return nil, lacking("workload identity, or any placeholder in a rule but a secret's",
						"use Secret.fill(name)")
				}
			}
		}
		converted = append(converted, api.HeaderRule{Host: host, Headers: headers})
	}
	return converted, nil
}

func ourReference(theirs string) string {
	name := strings.TrimSuffix(strings.TrimPrefix(theirs, theirSecretStart), "}")
	if !strings.Contains(name, "/") {
		name = vault.ProjectSecretName(name)
	}
	return rules.Reference(name)
}

func hostRulesOf(ours []api.HeaderRule) hostRules {
	theirs := hostRules{}
	for _, rule := range ours {
		theirs[rule.Host] = []hostRule{}
		if len(rule.Headers) == 0 {
			continue
		}
		var merged hostRule
		merged.Transform.Headers = map[string]string{}
		for name, value := range rule.Headers {
			merged.Transform.Headers[name] = inTheirForm(value)
		}
		theirs[rule.Host] = []hostRule{merged}
	}
	return theirs
}
