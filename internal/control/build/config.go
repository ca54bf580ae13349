package build

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// maxConfigBytes bounds a stage's variables and labels together.
const maxConfigBytes = 512 << 10

// configure carries out an instruction that changes no file.
func (s *stage) configure(command instructions.Command) error {
	config := &s.config.Config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, variable := range c.Env {
			s.setEnv(variable.Key, variable.Value)
		}
	case *instructions.LabelCommand:
		for _, label := range c.Labels {
			put(&config.Labels, label.Key, label.Value)
		}
	case *instructions.UserCommand:
		config.User = c.User
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.CmdCommand:
		config.Cmd, s.hasCmd = s.argvOf(c.ShellDependantCmdLine), true
	case *instructions.EntrypointCommand:
		if config.Entrypoint = s.argvOf(c.ShellDependantCmdLine); !s.hasCmd {
			config.Cmd = nil // it was meant for another
		}
	case *instructions.ExposeCommand:
		return s.expose(c.Ports)
	case *instructions.VolumeCommand:
		for _, folder := range c.Volumes {
			put(&config.Volumes, folder, struct{}{})
		}
	case *instructions.StopSignalCommand:
		config.StopSignal = c.Signal
	case *instructions.HealthCheckCommand:
		h := c.Health
		config.Healthcheck = &v1.HealthConfig{
			Test: h.Test, Interval: h.Interval, Timeout: h.Timeout, StartPeriod: h.StartPeriod, Retries: h.Retries,
		}
	case *instructions.MaintainerCommand:
		s.config.Author = c.Maintainer
	default:
		return fmt.Errorf("%s is not supported", strings.ToUpper(command.Name()))
	}
	return s.checkSize()
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (s *stage) checkSize() error {
	size := 0
	for _, all := range []map[string]string{s.variables(), s.config.Config.Labels} {
		for name, value := range all {
			size += len(name) + len(value)
		}
	}
	if size > maxConfigBytes {
		return fmt.Errorf("the stage's variables and labels are larger than %d KiB", maxConfigBytes>>10)
	}
	return nil
}

func (s *stage) setEnv(name, value string) {
	env := &s.config.Config.Env
	if i := slices.IndexFunc(*env, func(v string) bool { return strings.HasPrefix(v, name+"=") }); i >= 0 {
		(*env)[i] = name + "=" + value
	} else {
		*env = append(*env, name+"="+value)
	}
}

// argvOf returns the program and arguments of a command in either form.
func (s *stage) argvOf(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	shell := s.config.Config.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(line.CmdLine, " "))
}

// expose takes words such as 80, 53/udp and 8000-8010.
func (s *stage) expose(words []string) error {
	expanded, err := s.plan.Expand(strings.Join(words, " "), s.variables())
	if err != nil {
		return err
	}
	for word := range strings.FieldsSeq(strings.ToLower(expanded)) {
		ports, protocol, hasProtocol := strings.Cut(word, "/")
		if !hasProtocol {
			protocol = "tcp"
		}
		from, to, isRange := strings.Cut(ports[strings.LastIndexByte(ports, ':')+1:], "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if errors.Join(firstErr, lastErr) != nil || last < first || !slices.Contains(protocols, protocol) {
			return fmt.Errorf("%.64q is no port; write one such as 80, 53/udp or 8000-8010", word)
		}
		for port := first; port <= last; port++ {
			put(&s.config.Config.ExposedPorts, fmt.Sprint(port, "/", protocol), struct{}{})
		}
	}
	return nil
}

var protocols = []string{"tcp", "udp", "sctp"}
