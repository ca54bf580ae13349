package uplink

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
)

const loansFile = "loans.json"

// loans are the secrets that a sandbox can use without holding them.
type loans struct {
	lending sync.Mutex
	lent    ledger
}

// A ledger is kept in a file. It holds no value.
type ledger struct {
	// Placeholders are by secret. Each is good in this sandbox alone.
	Placeholders map[string]string `json:"placeholders"`
	// Agents are by the path of their socket.
	Agents map[string]agent `json:"agents"`
}

// amend changes the ledger, and returns when a later server would find the change.
func (l *Link) amend(change func(ledger)) error {
	l.lending.Lock()
	defer l.lending.Unlock()
	next := ledger{map[string]string{}, map[string]agent{}}
	maps.Copy(next.Placeholders, l.lent.Placeholders)
	maps.Copy(next.Agents, l.lent.Agents)
	if change(next); maps.Equal(next.Placeholders, l.lent.Placeholders) && maps.Equal(next.Agents, l.lent.Agents) {
		return nil
	}
	content, err := json.Marshal(next)
	draft := l.jail.Path(loansFile + ".new")
	if err = errors.Join(err, os.WriteFile(draft, content, 0o600)); err == nil {
		err = os.Rename(draft, l.jail.Path(loansFile))
	}
	if err == nil {
		l.lent = next
	}
	return err
}

// ledger returns maps that are replaced, never changed.
func (l *Link) ledger() ledger {
	l.lending.Lock()
	defer l.lending.Unlock()
	return l.lent
}

func (l *Link) recallLoans() error {
	content, err := os.ReadFile(l.jail.Path(loansFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(content, &l.lent)
}

// Lend returns a call's variables as the guest gets them, with placeholders and agents' sockets in place.
func (l *Link) Lend(ctx context.Context, env admission.Env, to Borrower) (guestapi.Env, error) {
	if len(env.Placeholders) > 0 {
		// The network may come later, when a command that runs already could not be told.
		if err := errors.Join(l.addPlaceholders(env.Placeholders), l.trustAuthority(ctx)); err != nil {
			return guestapi.Env{}, err
		}
	}
	for _, use := range env.Placeholders {
		use.Set(env.Plain, l.ledger().Placeholders[use.Secret])
	}
	for _, use := range env.Agents {
		path, err := l.startAgent(ctx, use.Secret, to)
		if err != nil {
			return guestapi.Env{}, err
		}
		use.Set(env.Plain, path)
	}
	return env.Env, nil
}

func (l *Link) addPlaceholders(uses []admission.Use) error {
	return l.amend(func(lent ledger) {
		for _, use := range uses {
			if lent.Placeholders[use.Secret] == "" {
				lent.Placeholders[use.Secret] = "sublet-placeholder-" + strings.ToLower(rand.Text())
			}
		}
	})
}

// credentials returns what the sandbox's placeholders stand for now at a destination.
func (l *Link) credentials(to egress.Destination) (credentials []intercept.Credential, err error) {
	for name, placeholder := range l.ledger().Placeholders {
		secret, err := l.service.Gate.Secret(context.Background(), l.subject.ProjectID, api.VaultScheme, name)
		if api.CodeOf(err) != "" {
			continue // it is gone, or no longer granted
		} else if err != nil {
			l.logFailure("cannot read a secret", err)
			return nil, err
		}
		if hosts, _ := egress.ParseList(secret.Hosts); hosts.Gives(to) {
			credentials = append(credentials, intercept.Credential{Placeholder: placeholder, Value: string(bytes.TrimSpace(secret.Value))})
		}
	}
	return credentials, nil
}
