package web

import (
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

// formats are the functions of the templates. Each returns plain text or data, which the template escapes.
func formats() template.FuncMap {
	return template.FuncMap{
		"visible": visible, "brief": cutTo(200), "excerpt": cutTo(2048), "few": few, "size": size, "span": span, "sentence": sentence, "lasted": lasted,
		"ending": ending, "outcome": outcome, "badge": badgeOf, "cpu": cpuChart, "join": strings.Join,
		"ago":     func(t time.Time) string { return span(time.Since(t)) + " ago" },
		"until":   func(t time.Time) string { return span(time.Until(t)) },
		"instant": func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"mib":     func(n int) string { return size(int64(n) << 20) },
		"number":  func(n int) string { return humanize.Comma(int64(n)) },
		"short":   func(id string) string { return id[:min(len(id), 4)] + "…" + id[max(len(id)-8, 0):] },
		"list":    func(items ...string) []string { return items },
	}
}

// visible spells out the characters that show as nothing or reorder their neighbours, by which a command could pass for another.
func visible(s string) string {
	var shown strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			shown.WriteRune(r)
		} else {
			fmt.Fprintf(&shown, "⟨%U⟩", r)
		}
	}
	return shown.String()
}

// cutTo returns a function that shows the start of a text. Agents write them, and a page is sent again at each refresh.
func cutTo(limit int) func(string) string {
	return func(s string) string {
		if start := text.Start(s, limit); start != s {
			return visible(start) + "…"
		}
		return visible(s)
	}
}

// few returns as many labels as one line of a table has room for.
func few(labels map[string]string) map[string]string {
	kept := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(labels))[:min(len(labels), 6)] {
		kept[name] = labels[name]
	}
	return kept
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// span gives a duration in its largest unit.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

// lasted says for how long a command ran, or has run so far.
func lasted(start time.Time, end *time.Time) string {
	if end == nil {
		return span(time.Since(start))
	} else if d := end.Sub(start); d < time.Second {
		return fmt.Sprintf("%d ms", max(d.Milliseconds(), 0))
	}
	return span(end.Sub(start))
}

// sentence makes one of a refusal's message.
func sentence(message string) string {
	if message == "" {
		return ""
	}
	return strings.ToUpper(message[:1]) + strings.TrimSuffix(message[1:], ".") + "."
}

// A badge is a word on how something stands. Its tone is a class of the style sheet.
type badge struct{ Label, Tone string }

func badgeOf(label string) badge {
	tone := "bad"
	switch label {
	case "running":
		tone = "busy"
	case "ok":
		tone = "good"
	case "queued", "paused":
		tone = "wait"
	case "started", "exited", "terminated", "killed", "sandbox_ended":
		tone = "quiet"
	}
	return badge{strings.ReplaceAll(label, "_", " "), tone}
}

// ending says how a command has ended, or else how it stands.
func ending(o api.Outcome, otherwise string) badge {
	switch {
	case o.Reason == "":
		return badgeOf(otherwise)
	case o.ExitCode == nil:
		return badgeOf(string(o.Reason))
	case *o.ExitCode == 0:
		return badge{"exit 0", "good"}
	}
	return badge{"exit " + strconv.Itoa(*o.ExitCode), "bad"}
}

// outcome says how an event went.
func outcome(e api.Event) badge {
	if e.ExitCode != nil {
		return ending(api.Outcome{Reason: api.ReasonExited, ExitCode: e.ExitCode}, "")
	}
	return badgeOf(e.Outcome)
}
