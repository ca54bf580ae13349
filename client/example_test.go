package client_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// Rent a sandbox, put a file in it, and run a command.
func Example() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Panic(err)
	}
	sandbox, err := c.CreateSandbox(ctx, api.CreateSandboxRequest{TimeoutS: 600})
	if err != nil {
		log.Panic(err)
	}
	in := api.InSandbox{SandboxID: sandbox.SandboxID}
	defer c.TerminateSandbox(ctx, in) //nolint:errcheck // the lease ends it otherwise

	file := api.UploadFileRequest{AtPath: api.AtPath{InSandbox: in, Path: "names"}}
	if _, err := c.UploadFile(ctx, file, strings.NewReader("oak\nash\nelm\n")); err != nil {
		log.Panic(err)
	}
	result, err := c.Exec(ctx, api.ExecRequest{InSandbox: in, Command: api.Command{Cmd: "sort names"}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Print(result.Stdout)
	// Output:
	// ash
	// elm
	// oak
}

// Run a job, and show its output as it arrives.
func ExampleClient_CopyJobOutput() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Panic(err)
	}
	project := api.InProject{ProjectID: "default"}
	job, err := c.RunJob(ctx, api.RunJobRequest{InProject: project, Command: "echo building; exit 3", Ephemeral: true})
	if err != nil {
		log.Panic(err)
	}
	outcome, err := c.CopyJobOutput(ctx, api.InJob{InProject: project, JobID: job.JobID}, os.Stdout, os.Stderr)
	if err != nil {
		log.Panic(err)
	}
	if outcome.Reason == api.ReasonExited {
		fmt.Println("exit code", *outcome.ExitCode)
	}
	// Output:
	// building
	// exit code 3
}

// Wait for a command to write a file, and fetch it.
func ExampleClient_WatchFolder() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Panic(err)
	}
	sandbox, err := c.CreateSandbox(ctx, api.CreateSandboxRequest{})
	if err != nil {
		log.Panic(err)
	}
	in := api.InSandbox{SandboxID: sandbox.SandboxID}
	watcher, err := c.WatchFolder(ctx, api.WatchRequest{AtPath: api.AtPath{InSandbox: in, Path: "/work"}})
	if err != nil {
		log.Panic(err)
	}
	defer watcher.Close()

	if _, err := c.StartProcess(ctx, api.StartProcessRequest{InSandbox: in, Command: api.Command{Cmd: "echo passed >draft; mv draft report"}}); err != nil {
		log.Panic(err)
	}
	for change := (api.Change{}); change.Name != "report"; {
		if change, err = watcher.Next(); err != nil {
			log.Panic(err)
		}
	}
	report, err := c.DownloadFile(ctx, api.DownloadFileRequest{AtPath: api.AtPath{InSandbox: in, Path: "report"}})
	if err != nil {
		log.Panic(err)
	}
	defer report.Close()
	if _, err := io.Copy(os.Stdout, report); err != nil {
		log.Panic(err)
	}
	// Output: passed
}

func ExampleAll() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Panic(err)
	}
	suite := fmt.Sprint("run-", os.Getpid())
	for _, shard := range []string{"a", "b", "c"} {
		if _, err := c.CreateSandbox(ctx, api.CreateSandboxRequest{Metadata: map[string]string{"suite": suite, "shard": shard}}); err != nil {
			log.Panic(err)
		}
	}
	ours := api.ListSandboxesRequest{Metadata: map[string]string{"suite": suite}, Page: api.Page{Limit: 2}}
	for sandbox, err := range client.All(ctx, c.ListSandboxes, ours) {
		if err != nil {
			log.Panic(err)
		}
		if _, err := c.TerminateSandbox(ctx, api.InSandbox{SandboxID: sandbox.SandboxID}); err != nil {
			log.Panic(err)
		}
		fmt.Println("ended", sandbox.Metadata["shard"])
	}
	// Output:
	// ended c
	// ended b
	// ended a
}

// Turn retries off for some calls, and tell a refusal by its code.
func ExampleRetry() {
	c, err := client.FromEnv()
	if err != nil {
		log.Panic(err)
	}
	once := *c
	once.Retry = client.Retry{}

	_, err = once.GetSandbox(context.Background(), api.InSandbox{SandboxID: "lse_0"})
	fmt.Println(api.CodeOf(err))
	// Output: not_found
}
