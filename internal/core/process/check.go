package process

import (
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

const (
	// maxEnvBytes leaves room, within what the kernel takes, for a sandbox's and a call's.
	maxEnvBytes = 768 << 10
	// maxLabelBytes is how much of a command its record keeps.
	maxLabelBytes = 4096
)

// CheckEnv refuses variables that a command cannot be given.
func CheckEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		if name == "" || strings.Contains(name, "=") {
			return api.Errorf(api.InvalidArgument, `env has a name that is empty or holds "="; write it as {"NAME": "value"}`)
		}
		// Passing the reference on as it is would fail later, and less clearly.
		if strings.HasPrefix(value, "vault://") || strings.HasPrefix(value, "vault-agent://") {
			return api.Errorf(api.Unsupported, "env refers to a secret in %.64q, and this server has no vault; pass the value itself", name)
		}
		total += len(name) + len(value)
	}
	if total > maxEnvBytes {
		return api.Errorf(api.TooLarge, "env is larger than %d KiB; write large data to a file", maxEnvBytes>>10)
	}
	return nil
}

// Label returns the part of a command that its record keeps.
func Label(command string) string {
	start := []byte(command[:min(len(command), maxLabelBytes+1)])
	return string(start[:text.Cut(start, maxLabelBytes)])
}
