package e2e

import "context"

// A soakOperation makes calls, checks their answers against its client's model, and brings that up to date.
type soakOperation struct {
	name   string
	weight int
	// possible says whether the client has what the operation needs.
	possible func(*soakClient) bool
	do       func(*soakClient)
}

var soakMix = []soakOperation{
	{"create a sandbox", 6, (*soakClient).hasRoomForSandbox, (*soakClient).createSandbox},
	{"get a sandbox", 4, (*soakClient).hasSandbox, (*soakClient).getSandbox},
	{"list sandboxes", 3, anyTime, (*soakClient).listSandboxes},
	{"extend a lease", 4, (*soakClient).hasSandbox, (*soakClient).extendLease},
	{"let a lease run out", 1, (*soakClient).hasPlainLease, (*soakClient).letLeaseRunOut},
	{"terminate a sandbox", 3, (*soakClient).hasSandbox, (*soakClient).terminateSandbox},
	{"pause and resume", 3, (*soakClient).canPause, (*soakClient).pauseAndResume},
	{"put on disk and resume", 3, (*soakClient).hasSandbox, (*soakClient).putOnDiskAndResume},
	{"sleep and wake", 2, (*soakClient).hasSleeper, (*soakClient).sleepAndWake},
	{"roll back and forth", 8, (*soakClient).canRollBack, (*soakClient).rollBackAndForth},
	{"start from a snapshot", 1, (*soakClient).canSnapshot, (*soakClient).startFromSnapshot},
	{"set the network", 3, (*soakClient).canSetNetwork, (*soakClient).setNetwork},
	{"connect", 3, (*soakClient).canTryToConnect, (*soakClient).connect},

	{"exec", 16, (*soakClient).hasSandbox, (*soakClient).exec},
	{"start a process", 7, (*soakClient).hasSandbox, (*soakClient).startProcess},
	{"write to stdin", 8, (*soakClient).hasProcess, (*soakClient).writeStdin},
	{"close stdin", 3, (*soakClient).hasProcess, (*soakClient).closeStdin},
	{"kill a process", 3, (*soakClient).hasProcess, (*soakClient).killProcess},

	{"write a file", 6, (*soakClient).hasSandbox, (*soakClient).writeFile},
	{"break an upload", 3, (*soakClient).hasSandbox, (*soakClient).breakUpload},
	{"retry a stalled upload", 3, (*soakClient).hasSandbox, (*soakClient).retryUpload},
	{"edit a file", 3, (*soakClient).hasFile, (*soakClient).editFile},
	{"read a file", 4, (*soakClient).hasFile, (*soakClient).readFile},

	{"submit a job", 7, (*soakClient).hasRoomForJob, (*soakClient).submitJob},
	{"await a job", 4, (*soakClient).hasJob, (*soakClient).awaitJob},
	{"cancel a job", 2, anyTime, (*soakClient).cancelJob},

	{"set a secret", 2, anyTime, (*soakClient).setSecret},
}

func anyTime(*soakClient) bool { return true }

// work runs operations until ctx ends. Then it ends what it has, and reads back all that it was ever told.
func (c *soakClient) work(ctx context.Context) {
	for ctx.Err() == nil && !c.t.Failed() {
		operation := c.chooseOperation()
		operation.do(c)
		c.soak.count("operation: " + operation.name)
	}
	for c.hasJob() {
		c.awaitJob()
	}
	for c.hasSandbox() {
		c.terminateSandbox()
	}
	c.terminate(c.rent(c.workspace)) // which checks the workspace
	c.rereadSandboxes()
	c.rereadJobs()
	c.rereadSecrets()
}

func (c *soakClient) chooseOperation() (chosen soakOperation) {
	total := 0
	for _, operation := range soakMix {
		if operation.possible(c) {
			if total += operation.weight; c.random.IntN(total) < operation.weight {
				chosen = operation
			}
		}
	}
	return chosen
}
