package dockerfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

func unsupported(what, instead string) error {
	return fmt.Errorf("%s is not supported; %s", what, instead)
}

// checkSyntaxDirective refuses a file that is written for another builder's language.
func checkSyntaxDirective(source string) error {
	frontend, _, location, found := parser.DetectSyntax([]byte(source))
	name, _, _ := strings.Cut(strings.TrimPrefix(frontend, "docker.io/"), "@")
	name, _, _ = strings.Cut(name, ":")
	if !found || name == "docker/dockerfile" || name == "docker/dockerfile-upstream" {
		return nil
	}
	refusal := unsupported(fmt.Sprintf("syntax=%.64s", frontend), "only docker/dockerfile is")
	return parser.WithLocation(refusal, location)
}

func checkSupport(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.OnbuildCommand:
		return unsupported("ONBUILD", "put the instruction in the Dockerfile that starts from this image")
	case *instructions.RunCommand:
		return checkRun(c)
	case *instructions.AddCommand:
		if c.KeepGitDir != nil || slices.ContainsFunc(c.SourcePaths, IsGitURL) {
			return ErrGit
		}
	}
	return nil
}

// ErrGit refuses an ADD.
var ErrGit = unsupported("ADD of a git repository", `use "RUN git clone"`)

// IsURL reports whether the source of an ADD is to be downloaded.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://")
}

// IsGitURL reports whether the source of an ADD is a git repository.
func IsGitURL(source string) bool {
	location, _, _ := strings.Cut(source, "#")
	return strings.HasPrefix(source, "git@") || strings.HasPrefix(source, "git://") ||
		strings.HasPrefix(source, "ssh://") || IsURL(source) && strings.HasSuffix(location, ".git")
}

// ErrSSH refuses a RUN.
var ErrSSH = unsupported("RUN --mount=type=ssh", "clone over HTTPS, with a token from --mount=type=secret")

func checkRun(c *instructions.RunCommand) error {
	switch {
	case instructions.GetSecurity(c) != instructions.SecuritySandbox:
		return unsupported("RUN --security=insecure", "every step runs in a sandbox")
	case instructions.GetNetwork(c) == instructions.NetworkHost:
		return unsupported("RUN --network=host", "a step reaches the hosts that its project allows")
	case len(instructions.GetDevices(c)) > 0:
		return unsupported("RUN --device", "a sandbox has none of the host's devices")
	case len(instructions.GetMounts(c)) > maxMounts:
		return fmt.Errorf("a RUN may have at most %d mounts", maxMounts)
	case slices.ContainsFunc(unexpandedMounts(c), func(m *instructions.Mount) bool {
		return m.Type == instructions.MountTypeSSH
	}):
		return ErrSSH
	}
	return nil
}

const maxMounts = 32

// unexpandedMounts returns the mounts of a RUN with their variables left in. It is nil where those are in the way.
// Until a RUN is expanded, the parser has read only the from of each.
func unexpandedMounts(c *instructions.RunCommand) []*instructions.Mount {
	if c.Expand(func(word string) (string, error) { return word, nil }) != nil {
		return nil
	}
	return instructions.GetMounts(c)
}
