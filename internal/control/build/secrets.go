package build

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

func (s *stage) completeSecret(m mount, parsed *instructions.Mount) (mount, error) {
	if m.ID = cmp.Or(m.ID, parsed.Source); m.ID == "" {
		m.ID = path.Base(m.Target)
	}
	if parsed.Env != nil {
		m.Variable = cmp.Or(*parsed.Env, m.ID)
	} else if m.Target == "" {
		m.Target = path.Join("/run/secrets", path.Base(m.ID))
	}
	if _, m.Given = s.Request.Secrets[m.ID]; !m.Given && parsed.Required {
		return m, mistakef("it requires a secret with the id %.64q, and the build was given none", m.ID)
	}
	return m, nil
}

// secretPath is where the mount with this place in the list has its secret. Its target is a link to that.
func secretPath(i int) string { return memoryFolder + "secret-" + strconv.Itoa(i) }

// references returns those of the command's secrets, as variables that are named after their paths.
func (e *execution) references() map[string]string {
	env := map[string]string{}
	for i, m := range e.Mounts {
		if m.Given {
			env[secretPath(i)] = e.Request.Secrets[m.ID]
		}
	}
	return env
}

// giveSecrets takes what has become of [execution.references]. It writes the files, and returns the variables.
func (e *execution) giveSecrets(ctx context.Context, s *sandbox.Sandbox, resolved guestapi.Env) (guestapi.Env, error) {
	values := resolved.Variables()
	env := guestapi.Env{Plain: map[string]string{}}
	var secrets []mask.Secret
	for _, secret := range resolved.Secrets {
		secrets = append(secrets, secret.Secret)
		env.Secrets = append(env.Secrets, guestapi.Secret{Secret: secret.Secret}) // for the guest to mask
	}
	e.secrets = mask.NewSet(secrets)
	for i, m := range e.Mounts {
		value, isGiven := values[secretPath(i)]
		if isGiven && m.Variable != "" {
			env.Plain[m.Variable] = value
		}
		if !isGiven || m.Target == "" {
			continue
		}
		file := api.UploadFileRequest{
			AtPath: api.AtPath{Path: secretPath(i), User: fmt.Sprint(m.UID, ":", m.GID)},
			Mode:   fmt.Sprintf("%04o", uint32(m.Mode)),
		}
		if _, err := s.Guest.Upload(ctx, file, strings.NewReader(value)); err != nil {
			return env, err
		}
	}
	return env, nil
}

// refuseSecrets fails if the command has left one of its secrets in its scratch space.
func (e *execution) refuseSecrets(ctx context.Context, scratch string) error {
	leak, err := buildfs.FindSecret(ctx, scratch, e.secrets, time.Time{})
	if leak == nil {
		return err
	}
	return mistakef("the command has left the secret %s in %.256q, where it would stay in the image; "+
		"delete that file in the same RUN", leak.Secret, e.image.PathOfUpper(leak.File))
}
