package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

const (
	outputBytes = 256 << 20
	// A build log, with lines of several lengths.
	makeOutput = `seq -f 'ok   example.com/project/internal/package%g (cached)
    --- PASS: TestSomethingThatWorks (0.01s)' 200000 | head -c 16M >text`
	printOutput = "for i in {1..16}; do cat text; done"
)

// masking sets the output of a sandbox with ten secrets against that of one with none.
func (s *server) masking(ctx context.Context) (comparison, error) {
	env := map[string]string{}
	for i := range 10 {
		// Nine tokens of 20 to 60 characters, and a key of 25 lines.
		value := (rand.Text() + rand.Text() + rand.Text())[:20+5*i]
		if i == 9 {
			value = "-----BEGIN KEY-----\n"
			for range 25 {
				value += rand.Text() + rand.Text() + "\n"
			}
		}
		secret, err := s.admin.SetSecret(ctx, api.SetSecretRequest{InSecret: api.InSecret{InProject: project, Service: "bench", Key: fmt.Sprint(i)}, Value: value})
		if err != nil {
			return comparison{}, err
		}
		env[fmt.Sprint("S", i)] = secret.Ref
	}
	masked, err := s.output(ctx, "256 MiB of output, ten secrets", env)
	if err != nil {
		return comparison{}, err
	}
	plain, err := s.output(ctx, "the same with none", nil)
	return comparison{masked, plain, 2}, err
}

// output measures a command's output on its way to a client that streams all of it.
func (s *server) output(ctx context.Context, name string, env map[string]string) (*measure, error) {
	sandbox, err := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600, Env: env})
	if err != nil {
		return nil, err
	}
	in := api.InSandbox{SandboxID: sandbox.SandboxID}
	made, err := s.Exec(ctx, api.ExecRequest{InSandbox: in, Command: api.Command{Cmd: makeOutput}})
	return &measure{name: name, run: func(ctx context.Context) error {
		p, err := s.StartProcess(ctx, api.StartProcessRequest{InSandbox: in, Command: api.Command{Cmd: printOutput}})
		if err != nil {
			return err
		}
		response, err := s.Send(ctx, http.MethodGet, strings.Join([]string{"/v1/sandboxes", in.SandboxID, "processes", p.ProcessID, "raw?hold=true"}, "/"), nil, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		n, err := io.Copy(io.Discard, response.Body)
		if err == nil && n != outputBytes {
			err = fmt.Errorf("%d bytes arrived, of %d", n, outputBytes)
		}
		return err
	}}, succeeded(made.Outcome, err)
}
