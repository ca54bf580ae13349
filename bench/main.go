// Command bench measures Sublet beside the floors that it is judged against.
//
// Every measure and its floor take turns within one run, so that a busy moment
// of the machine weighs on both. Calls go over one kept-alive connection, with a
// pause between them: a tight loop would hide what cold caches and sleeping
// processors cost an agent.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

// A part is some measures, with the servers that they need.
type part struct {
	name string
	run  func(*bench, context.Context) error
}

// parts come in an order in which each disturbs the next the least.
var parts = []part{
	{"start", (*bench).start}, {"cells", (*bench).cells},
	{"origins", (*bench).origins}, {"cluster", (*bench).cluster}, {"load", (*bench).load}, {"history", (*bench).history},
	{"relay", (*bench).relay}, {"transfer", (*bench).transfer}, {"drafts", (*bench).drafts},
	{"checkpoints", (*bench).checkpoints}, {"dockerfile", (*bench).dockerfile}, {"build", (*bench).build},
	{"gvisor", (*bench).gvisor}, {"isolation", (*bench).isolation}, {"idle", (*bench).idleMemory},
	{"crowd", (*bench).crowd},
}

// A bench is one run.
type bench struct {
	binary  string
	rounds  int
	pause   time.Duration
	chart   string
	jupyter string
	runsc   string
	// undo is what ends with the present part.
	undo []func() error
}

func main() {
	var b bench
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	flag.StringVar(&b.binary, "sublet", "bin/sublet", "the `binary` to measure")
	flag.IntVar(&b.rounds, "rounds", 200, "samples of each measure of latency; longer measures get a part of that")
	flag.DurationVar(&b.pause, "pause", 40*time.Millisecond, "rest before each sample")
	flag.StringVar(&b.chart, "chart", "", "draw the start times in this `file`, as SVG")
	flag.StringVar(&b.jupyter, "jupyter", "/var/tmp/sublet-jupyter", "the `prefix` of a Python that has ipykernel")
	flag.StringVar(&b.runsc, "runsc", ".tools/runsc/runsc", "gVisor's own `program`")
	chosen := flag.String("parts", strings.Join(names, ","), "the `parts` to run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := 0
	for name := range strings.SplitSeq(*chosen, ",") {
		if err := b.run(ctx, slices.Index(names, name)); err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", name, err)
			status = 1
		}
	}
	stop()
	os.Exit(status)
}

func (b *bench) run(ctx context.Context, index int) error {
	if index < 0 {
		return errors.New("there is no such part")
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	fmt.Printf("\n%s\n", strings.ToUpper(parts[index].name))
	before := readProcessorTime()
	err := parts[index].run(b, ctx)
	if stolen := stolenSince(before); stolen >= 0.05 {
		fmt.Printf("A hypervisor took %.1f%% of the processors' time.\n", stolen)
	}
	for _, undo := range slices.Backward(b.undo) {
		err = errors.Join(err, undo())
	}
	b.undo = nil
	return err
}

// folder returns a new one that ends with the part. It is not in /tmp, which is often held in memory.
func (b *bench) folder() (string, error) {
	folder, err := os.MkdirTemp("/var/tmp", "sublet-bench-")
	b.undo = append(b.undo, func() error { return os.RemoveAll(folder) })
	return folder, err
}
