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

// maxConfigBytes bounds a stage's variables, labels, volumes and ports together, of which each counts entryBytes more.
const maxConfigBytes, entryBytes = 512 << 10, 16

// configure carries out an instruction that changes no file.
func (s *stage) configure(command instructions.Command) error {
	config := &s.config.Config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		s.setEnv(c.Env...)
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
	size, config := 0, s.config.Config
	for _, variable := range config.Env {
		size += entryBytes + len(variable)
	}
	for _, all := range []map[string]string{s.args, config.Labels} {
		for name, value := range all {
			size += entryBytes + len(name) + len(value)
		}
	}
	for _, all := range []map[string]struct{}{config.Volumes, config.ExposedPorts} {
		for name := range all {
			size += entryBytes + len(name)
		}
	}
	if size > maxConfigBytes {
		return fmt.Errorf("the stage's variables, labels, volumes and ports are larger than %d KiB", maxConfigBytes>>10)
	}
	return nil
}

func (s *stage) setEnv(variables ...instructions.KeyValuePair) {
	env, places := &s.config.Config.Env, map[string]int{}
	for i, variable := range *env {
		name, _, _ := strings.Cut(variable, "=")
		places[name] = i
	}
	for _, variable := range variables {
		if _, isSet := places[variable.Key]; !isSet {
			places[variable.Key], *env = len(*env), append(*env, "")
		}
		(*env)[places[variable.Key]] = variable.Key + "=" + variable.Value
		delete(s.args, variable.Key)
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
		if err := s.checkSize(); err != nil {
			return err
		}
	}
	return nil
}

var protocols = []string{"tcp", "udp", "sctp"}
