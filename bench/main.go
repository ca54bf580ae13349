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
	"math/rand/v2"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"text/tabwriter"
	"time"
)

func main() {
	binary := flag.String("sublet", "bin/sublet", "the `binary` to measure")
	rounds := flag.Int("rounds", 200, "samples of each measure of latency; those of throughput get a twentieth")
	pause := flag.Duration("pause", 40*time.Millisecond, "rest before each sample")
	flag.Parse()
	if err := run(*binary, max(*rounds, 1), *pause); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(binary string, rounds int, pause time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s, err := startServer(binary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	rows, err := comparisons(ctx, s)
	if err != nil {
		return err
	}
	before := readProcessorTime()
	if err := interleave(ctx, rows, rounds, pause); err != nil {
		return err
	}
	stolen := stolenSince(before)
	starts, err := s.origins(ctx)
	if err == nil {
		err = interleave(ctx, starts, max(rounds/4, 1), pause)
	}
	if err != nil {
		return err
	}
	// Afterwards, since they would disturb the others. Logs go on being written to disk, so they come last.
	transfers, err := s.relay(ctx)
	if err == nil {
		err = interleave(ctx, transfers, max(rounds/20, 1), pause)
	}
	if err != nil {
		return err
	}
	output, err := s.masking(ctx)
	if err == nil {
		err = interleave(ctx, []comparison{output}, max(rounds/20, 1), pause)
	}
	if err != nil {
		return err
	}
	fmt.Printf("Samples are interleaved and %v apart. Times are the median and the 99th percentile.\n", pause)
	fmt.Printf("A hypervisor took %.1f%% of the processors' time.\n\n", stolen)
	return report(append(slices.Concat(rows, starts, transfers), output))
}

func interleave(ctx context.Context, rows []comparison, rounds int, pause time.Duration) error {
	var measures []*measure
	for _, row := range rows {
		for _, m := range []*measure{row.ours, row.floor} {
			if !slices.Contains(measures, m) {
				measures = append(measures, m)
			}
		}
	}
	warmUp, order := 1+rounds/50, rand.New(rand.NewPCG(1, 1))
	for round := range warmUp + rounds {
		// In a fixed order, one measure would always follow another's teardown, or find bash in the cache.
		order.Shuffle(len(measures), reflect.Swapper(measures))
		for _, m := range measures {
			if err := m.sample(ctx, pause, round >= warmUp); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	return nil
}

// A measure is something that is timed again and again.
type measure struct {
	name string
	run  func(context.Context) error
	// tidy, if set, follows each run and is not timed.
	tidy    func(context.Context) error
	samples []time.Duration
}

func (m *measure) sample(ctx context.Context, pause time.Duration, keep bool) error {
	time.Sleep(pause)
	began := time.Now()
	err := m.run(ctx)
	if keep {
		m.samples = append(m.samples, time.Since(began))
	}
	if err == nil && m.tidy != nil {
		err = m.tidy(ctx)
	}
	return err
}

// milliseconds returns a percentile of the samples.
func (m *measure) milliseconds(percentile int) float64 {
	slices.Sort(m.samples)
	return m.samples[(len(m.samples)-1)*percentile/100].Seconds() * 1000
}

func report(rows []comparison) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tMS\tFLOOR\tMS\tRATIO\tGOAL")
	times := func(m *measure) string {
		return fmt.Sprintf("%s\t%.2f, %.2f", m.name, m.milliseconds(50), m.milliseconds(99))
	}
	for _, row := range rows {
		ratio, verdict := row.ours.milliseconds(50)/row.floor.milliseconds(50), "met"
		if ratio > row.goal {
			verdict = "MISSED"
		}
		fmt.Fprintf(table, "%s\t%s\t%.2fx\t%gx %s\n", times(row.ours), times(row.floor), ratio, row.goal, verdict)
	}
	return table.Flush()
}
