package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sublet-sh/sublet/api"
)

const (
	transferBytes = 1 << 30
	// A build log, with lines of several lengths.
	makeText = `seq -f 'ok   example.com/project/internal/package%g (cached)
    --- PASS: TestSomethingThatWorks (0.01s)' 200000 | head -c 16M > part; for i in {1..64}; do cat part; done > text`
)

// transfer measures a gibibyte of output, and a file of that size each way, against cat through a pipe to a file.
func (b *bench) transfer(ctx context.Context) error {
	s, err := b.server()
	if err != nil {
		return err
	}
	folder, err := b.folder()
	if err != nil {
		return err
	}
	env, err := s.tenSecrets(ctx)
	if err != nil {
		return err
	}
	outside := func(ctx context.Context, script string) error {
		return exec.CommandContext(ctx, "bash", "-ec", `cd "$0"; `+script, folder).Run()
	}
	plain, plainErr := s.rent(ctx)
	masked, maskedErr := s.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 3600, Env: env})
	if err := errors.Join(plainErr, maskedErr, s.sh(ctx, plain, makeText+"; sync text"), s.sh(ctx, masked, makeText+"; sync text"), outside(ctx, makeText+"; sync text")); err != nil {
		return err
	}
	at := func(path string) api.AtPath {
		return api.AtPath{InSandbox: api.InSandbox{SandboxID: plain.SandboxID}, Path: path}
	}
	remove := func(ctx context.Context) error { return outside(ctx, "rm copy") }
	floor := &measure{name: "cat | cat > file", run: func(ctx context.Context) error { return outside(ctx, "cat text | cat > copy") }, tidy: remove}
	upload := &measure{name: "1 GiB up, from a file", tidy: func(ctx context.Context) error { return s.sh(ctx, plain, "rm copy") }, run: func(ctx context.Context) error {
		file, err := os.Open(filepath.Join(folder, "text"))
		if err != nil {
			return err
		}
		defer file.Close()
		written, err := s.UploadFile(ctx, api.UploadFileRequest{AtPath: at("copy")}, file)
		return whole(written.Size, err)
	}}
	save := saveAs(filepath.Join(folder, "copy"))
	download := s.download("1 GiB down, to a file", plain, save)
	output, secretive := s.output("1 GiB of output, streamed to a file", plain, save), s.output("the same output with ten secrets", masked, save)
	download.tidy, output.tidy, secretive.tidy = remove, remove, remove
	status := fmt.Sprintf("/proc/%d/status", s.pid())
	before := counterIn(status, "VmHWM:")
	err = b.compare(ctx, 40, comparison{output, floor, 2}, comparison{upload, floor, 2}, comparison{download, floor, 2},
		comparison{secretive, output, 2})
	fmt.Printf("The server's peak memory went from %d to %d MiB.\n", before>>10, counterIn(status, "VmHWM:")>>10)
	return err
}

// output measures a command's output on its way, through its log, to a client that streams all of it.
func (s *server) output(name string, sandbox api.Sandbox, save saver) *measure {
	in := api.InSandbox{SandboxID: sandbox.SandboxID}
	return &measure{name: name, run: func(ctx context.Context) error {
		p, err := s.StartProcess(ctx, api.StartProcessRequest{InSandbox: in, Command: api.Command{Cmd: "cat text"}})
		if err != nil {
			return err
		}
		request := api.RawProcessRequest{InProcess: api.InProcess{InSandbox: in, ProcessID: p.ProcessID}}
		request.Hold = true
		return save(s.RawProcessOutput(ctx, request))
	}}
}

func (s *server) download(name string, sandbox api.Sandbox, save saver) *measure {
	text := api.AtPath{InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID}, Path: "text"}
	return &measure{name: name, run: func(ctx context.Context) error {
		return save(s.DownloadFile(ctx, api.DownloadFileRequest{AtPath: text}))
	}}
}

// A saver copies a whole transfer to a file.
type saver func(io.ReadCloser, error) error

func saveAs(path string) saver {
	return func(body io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer body.Close()
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		// The bare Writer keeps the file from choosing its own, small buffer. This one is cat's.
		return errors.Join(whole(io.CopyBuffer(struct{ io.Writer }{file}, body, make([]byte, 128<<10))), file.Close())
	}
}

func whole(bytes int64, err error) error {
	if err == nil && bytes != transferBytes {
		err = fmt.Errorf("%d bytes arrived, of %d", bytes, transferBytes)
	}
	return err
}

// tenSecrets stores nine tokens of 20 to 60 characters and a key of 25 lines, and returns the env that passes them.
func (s *server) tenSecrets(ctx context.Context) (map[string]string, error) {
	env := map[string]string{}
	for i := range 10 {
		value := (rand.Text() + rand.Text() + rand.Text())[:20+5*i]
		if i == 9 {
			value = "-----BEGIN KEY-----\n"
			for range 25 {
				value += rand.Text() + rand.Text() + "\n"
			}
		}
		secret, err := s.admin.SetSecret(ctx, api.SetSecretRequest{InSecret: api.InSecret{InProject: project, Service: "bench", Key: fmt.Sprint(i)}, Value: value})
		if err != nil {
			return nil, err
		}
		env[fmt.Sprint("S", i)] = secret.Ref
	}
	return env, nil
}
