package network

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/node/network/rules"
)

// headerRules are a sandbox's rules. They rest under the master key, and are read once, when first needed.
type headerRules struct {
	rulesMu     sync.Mutex
	rules       rules.Set
	rulesLoaded bool
}

// SetHeaderRules replaces the sandbox's rules, from its next request on. It calls save once only that can still fail.
func (l *Link) SetHeaderRules(ctx context.Context, set rules.Set, save func() error) error {
	if len(set) > 0 {
		if err := l.sandbox.Guest.Trust(ctx, guestapi.Trust{Intercepted: true}); err != nil {
			return err
		}
	}
	l.rulesMu.Lock()
	defer l.rulesMu.Unlock()
	if err := save(); err != nil {
		return err
	}
	l.rules, l.rulesLoaded = set, true
	return nil
}

func (l *Link) loadRules() (set rules.Set, err error) {
	l.rulesMu.Lock()
	defer l.rulesMu.Unlock()
	if !l.rulesLoaded {
		l.rules, err = l.controller.HeaderRules()
		l.rulesLoaded = err == nil
		l.logFailure("cannot read a sandbox's header rules", err)
	}
	return l.rules, err
}

// additions returns what the sandbox's placeholders and rules stand for now at a destination.
func (l *Link) additions(to egress.Destination) (a intercept.Additions, err error) {
	if a.Credentials, err = l.credentials(to); err != nil {
		return a, err
	}
	set, err := l.loadRules()
	if err != nil {
		return a, err
	}
	headers := set.For(to)
	values := map[string]string{}
	for template := range maps.Values(headers) {
		for _, name := range template.Secrets() {
			if _, known := values[name]; !known {
				if values[name], err = l.openForRule(name, to, &a); err != nil {
					return a, err
				}
			}
		}
	}
	if sizeOf(a.CallersValues) > rules.MaxRuleBytes {
		return a, api.Errorf(api.TooLarge,
			"the project's own secrets in the header rule for this host have more than %d KiB", rules.MaxRuleBytes>>10)
	}
	a.Headers = map[string]string{}
	for name, template := range headers {
		a.Headers[name] = template.Fill(func(secret string) string { return values[secret] })
		for _, key := range template.Keys(name) {
			a.CallersValues = append(a.CallersValues, intercept.Hidden{Value: key, ShownAs: api.HiddenHeaderValue})
		}
	}
	return a, nil
}

func sizeOf(values []intercept.Hidden) (size int) {
	for _, hidden := range values {
		size += len(hidden.Value)
	}
	return size
}

// openForRule returns a secret's value, and adds it to what must not come back.
func (l *Link) openForRule(name string, to egress.Destination, a *intercept.Additions) (string, error) {
	secret, err := l.controller.RuleSecret(name)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return "", api.Errorf(refusal.Code, "a header rule for this host cannot be applied: %s", refusal.Message)
	} else if err != nil {
		l.logFailure("cannot read a secret", err)
		return "", err
	}
	if secret.Hosts != nil && !secret.isFor(to) {
		return "", api.Errorf(api.PermissionDenied, "a header rule names the secret %s, which is not for %s", name, to)
	}
	hidden := intercept.Hidden{Value: string(bytes.TrimSpace(secret.Value)), ShownAs: mask.Mark(name)}
	if secret.ProjectOwned {
		a.CallersValues = append(a.CallersValues, hidden)
	} else {
		a.OperatorsValues = append(a.OperatorsValues, hidden)
	}
	return hidden.Value, nil
}
