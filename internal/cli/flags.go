package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/sublet-sh/sublet/api"
)

// seconds is a flag that takes a duration such as 10m, or a number of seconds.
type seconds int

func (s *seconds) Set(text string) error {
	duration, err := parseDuration(text)
	if err != nil || duration < time.Second {
		return errors.New("give a duration of a second or more, such as 90, 10m, 2h or 7d")
	}
	*s = seconds(duration.Round(time.Second) / time.Second)
	return nil
}

// parseDuration also takes a number of seconds, and a number of days.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	} else if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil {
		text = strconv.FormatUint(24*days, 10) + "h"
	}
	return time.ParseDuration(text)
}

func (s *seconds) String() string { return strconv.Itoa(int(*s)) }
func (s *seconds) Type() string   { return "duration" }

// period is a flag that takes a duration, or 0 for ever. It needs a unit: 90 would be seconds, and delete 90 days.
type period struct{ into **time.Duration }

func (p period) Set(text string) error {
	duration, err := parseDuration(text)
	if number, _ := strconv.Atoi(text); err != nil || number != 0 || duration != 0 && duration < time.Second {
		return errors.New("give a duration with a unit, such as 12h or 30d, or 0 for ever")
	}
	*p.into = new(duration.Truncate(time.Second))
	return nil
}

func (p period) String() string { return "" }
func (p period) Type() string   { return "duration" }

// moment is a flag that takes a time, a date, or a duration from now in the given direction.
type moment struct {
	into      *time.Time
	direction time.Duration
}

func (m moment) Set(text string) error {
	if duration, err := parseDuration(text); err == nil && duration > 0 {
		*m.into = time.Now().Add(m.direction * duration)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m.into = t
			return nil
		}
	}
	return errors.New("give a duration such as 2h or 30d, a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00Z")
}

func (m moment) String() string { return "" }
func (m moment) Type() string   { return "time" }

func expiresFlag(flags *pflag.FlagSet, into *time.Time) {
	flags.Var(moment{into, +1}, "expires", "end it after this long, such as 30d, or at a time in RFC 3339")
}

// byteSize is a flag that takes a size such as 64MiB.
type byteSize int64

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil {
		return errors.New("give a size such as 1048576, 512KiB or 64MiB")
	}
	*b = byteSize(size)
	return nil
}

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }
func (b *byteSize) Type() string   { return "size" }

// pairs is a flag that takes NAME=VALUE, any number of times.
type pairs struct {
	into *map[string]string
	// inherit lets a bare NAME take its value from our own environment, which keeps it out of ps.
	inherit bool
}

func (p pairs) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok && p.inherit {
		if value, ok = os.LookupEnv(name); !ok {
			return errors.New("no such variable is set here; give NAME=VALUE")
		}
	}
	if !ok {
		return errors.New("give NAME=VALUE")
	}
	if *p.into == nil {
		*p.into = map[string]string{}
	}
	(*p.into)[name] = value
	return nil
}

func (p pairs) String() string { return "" }
func (p pairs) Type() string   { return "NAME=VALUE" }

func envFlag(flags *pflag.FlagSet, into *map[string]string) {
	flags.VarP(pairs{into: into, inherit: true}, "env", "e", "set a variable; a bare NAME takes its value from here, and a VALUE of vault://service/key is that secret")
}

// overlaid returns variables with others on top.
func overlaid(beneath, onTop map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, beneath)
	maps.Copy(env, onTop)
	return env
}

func labelFlag(flags *pflag.FlagSet, into *map[string]string, usage string) {
	flags.VarP(pairs{into: into}, "label", "l", usage)
}

func limitFlag(flags *pflag.FlagSet) *int {
	return flags.Int("limit", 100, "show at most this many; 0 for all")
}

func resourceFlags(flags *pflag.FlagSet, into *api.Resources) {
	flags.IntVar(&into.CPUCount, "cpu-count", 0, "limit it to this many processors")
	flags.IntVar(&into.MemoryMB, "memory-mb", 0, "limit its memory, in MiB")
	flags.IntVar(&into.DiskMB, "disk-mb", 0, "limit its files outside a workspace, in MiB")
	flags.IntVar(&into.MaxProcesses, "max-processes", 0, "limit its processes and threads")
}

func isolationFlag(flags *pflag.FlagSet, into *api.Isolation) {
	flags.StringVar((*string)(into), "isolation", "",
		"the `kind` of isolation: bubblewrap, or gvisor for a kernel of its own (default the project's, or bubblewrap)")
}

func originFlags(flags *pflag.FlagSet, image, snapshot *string) {
	flags.StringVar(image, "image", "", "the `name` of a container image, such as python:3.12 (default the project's, or host)")
	flags.StringVar(snapshot, "snapshot", "", "start with the files of the snapshot of this `id` or name")
}

// flagsFromEnvironment gives each flag that was not passed the value of its variable.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag)
		if value := os.Getenv(variable); value != "" && !flag.Changed && !flag.Hidden && flag.Name != "help" {
			if setErr := flags.Set(flag.Name, value); setErr != nil {
				err = fmt.Errorf("%s: %w", variable, setErr)
			}
		}
	})
	return err
}

func variableOf(flag *pflag.Flag) string {
	return "SUBLET_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func setIf[T any](changed bool, field *T, value T) {
	if changed {
		*field = value
	}
}
