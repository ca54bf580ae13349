package network

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/node/network/intercept"
)

// An Env is a call's variables. Its embedded part has the plain ones, and the secrets whose values the sandbox gets.
type Env struct {
	guestapi.Env
	// These are the secrets that stay outside.
	Placeholders, Agents []Reference
}

// A Secret is a value that the relay puts into requests, and where it may go.
type Secret struct {
	Value []byte
	api.Confinement
}

func (s Secret) isFor(to egress.Destination) bool {
	hosts, _ := egress.ParseList(s.Hosts) // they were checked, and would otherwise allow nothing
	return hosts.Gives(to)
}

// A Reference is a secret that stays outside, and the variables that refer to it.
type Reference struct {
	Secret    string
	Variables []string
}

func (r Reference) set(env map[string]string, value string) {
	for _, name := range r.Variables {
		env[name] = value
	}
}

// StandInsFile keeps the placeholders and agents in the sandbox's folder. Live sandboxes depend on the file's name.
const StandInsFile = "loans.json"

// standIns are what a sandbox has in the place of secrets that stay outside.
type standIns struct {
	standInsMu sync.Mutex
	current    StandIns // its maps are replaced, never changed
	// served has the paths of the agents that this link answers for.
	served sync.Map
}

// StandIns are a sandbox's at one moment. They hold no secret's value.
type StandIns struct {
	// Placeholders are by secret. Each is good in this sandbox alone.
	Placeholders map[string]string `json:"placeholders"`
	// Inherited are the secrets, by placeholder, of the sandboxes that its processes have been copied from.
	Inherited map[string]string `json:"inherited,omitempty"`
	// Agents are by the path of their socket.
	Agents map[string]agent `json:"agents"`
}

// changeStandIns returns when a later server would find the change.
func (l *Link) changeStandIns(change func(StandIns)) error {
	l.standInsMu.Lock()
	defer l.standInsMu.Unlock()
	next := l.current.clone()
	change(next)
	if maps.Equal(next.Placeholders, l.current.Placeholders) && maps.Equal(next.Inherited, l.current.Inherited) &&
		maps.Equal(next.Agents, l.current.Agents) {
		return nil
	}
	content, err := json.Marshal(next)
	if err != nil {
		return err
	}
	file := filepath.Join(l.sandbox.Folder, StandInsFile)
	if err := os.WriteFile(file+".new", content, 0o600); err != nil {
		return err
	}
	if err := os.Rename(file+".new", file); err != nil {
		return err
	}
	l.current = next
	return nil
}

// StandIns returns the sandbox's as they are now. Do not change them.
func (l *Link) StandIns() StandIns {
	l.standInsMu.Lock()
	defer l.standInsMu.Unlock()
	return l.current
}

func (l *Link) loadStandIns() error {
	content, err := os.ReadFile(filepath.Join(l.sandbox.Folder, StandInsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(content, &l.current)
}

// Resolve returns a call's variables as the guest gets them, with placeholders and agents' sockets in place.
func (l *Link) Resolve(ctx context.Context, env Env, owner AgentOwner) (guestapi.Env, error) {
	if len(env.Placeholders) > 0 {
		if err := l.addPlaceholders(env.Placeholders); err != nil {
			return guestapi.Env{}, err
		}
		// The network may come later, when a command that runs already could not be told.
		if err := l.TrustAuthority(ctx); err != nil {
			return guestapi.Env{}, err
		}
	}
	for _, reference := range env.Placeholders {
		reference.set(env.Plain, l.StandIns().Placeholders[reference.Secret])
	}
	for _, reference := range env.Agents {
		path, err := l.startAgent(ctx, reference.Secret, owner)
		if err != nil {
			return guestapi.Env{}, err
		}
		reference.set(env.Plain, path)
	}
	return env.Env, nil
}

func (l *Link) addPlaceholders(references []Reference) error {
	return l.changeStandIns(func(list StandIns) {
		for _, reference := range references {
			if list.Placeholders[reference.Secret] == "" {
				list.Placeholders[reference.Secret] = "sublet-placeholder-" + strings.ToLower(rand.Text())
			}
		}
	})
}

// credentials returns what the sandbox's placeholders stand for now at a destination.
func (l *Link) credentials(to egress.Destination) (credentials []intercept.Credential, err error) {
	for placeholder, name := range l.StandIns().byPlaceholder() {
		secret, err := l.controller.Secret(name)
		if api.CodeOf(err) != "" {
			continue // it is gone, or no longer granted
		} else if err != nil {
			l.logFailure("cannot read a secret", err)
			return nil, err
		}
		if secret.isFor(to) {
			credentials = append(credentials, intercept.Credential{
				Placeholder: placeholder, Value: string(bytes.TrimSpace(secret.Value)),
				InURL: secret.InURL != nil && *secret.InURL,
			})
		}
	}
	return credentials, nil
}
