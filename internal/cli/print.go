package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sublet-sh/sublet/api"
)

// print prints value as JSON with --json, and otherwise the line.
func (a *app) print(value any, line string) error {
	if !a.json {
		_, err := fmt.Println(harmless(line))
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printEach calls do with every argument and prints what it returns. It goes on past one that fails.
func printEach[T any](a *app, args []string, do func(string) (value T, line string, err error)) error {
	var errs []error
	for _, arg := range args {
		value, line, err := do(arg)
		if err == nil {
			err = a.print(value, line)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", arg, err))
		}
	}
	return errors.Join(errs...)
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "sublet:", harmless(fmt.Sprintf(format, args...)))
}

// harmless escapes what a terminal would act on, line breaks apart. Names and
// commands come from agents and from the code that they run.
func harmless(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// oneLine is [harmless] with line breaks escaped too.
func oneLine(text string) string { return strings.ReplaceAll(harmless(text), "\n", `\n`) }

// A column is a heading, and how to get its cell from an entry.
type column[T any] struct {
	heading string
	cell    func(T) string
}

// printTable prints entries as a table, or with --json the value.
func printTable[T any](a *app, value any, entries []T, columns []column[T]) error {
	if a.json {
		return a.print(value, "")
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	row := func(cell func(column[T]) string) {
		cells := make([]string, len(columns))
		for i, c := range columns {
			if cells[i] = oneLine(cell(c)); cells[i] == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row(func(c column[T]) string { return c.heading })
	for _, entry := range entries {
		row(func(c column[T]) string { return c.cell(entry) })
	}
	return table.Flush()
}

// fetchAll fetches up to limit entries, page by page. A limit of 0 is none.
func fetchAll[T any](limit int, fetch func(api.Page) (api.List[T], error)) (api.List[T], error) {
	const pageSize = 1000
	all := api.List[T]{Data: []T{}, NextCursor: new("")}
	for all.NextCursor != nil && (limit <= 0 || len(all.Data) < limit) {
		page := api.Page{Cursor: *all.NextCursor, Limit: pageSize}
		if limit > 0 {
			page.Limit = min(pageSize, limit-len(all.Data))
		}
		list, err := fetch(page)
		if err != nil {
			return api.List[T]{Data: all.Data}, err
		}
		all.Data, all.NextCursor = append(all.Data, list.Data...), list.NextCursor
	}
	return all, nil
}

func printList[T any](a *app, limit int, columns []column[T], fetch func(api.Page) (api.List[T], error)) error {
	all, err := fetchAll(limit, fetch)
	if err != nil {
		return err
	}
	return printFetched(a, all, columns)
}

func printFetched[T any](a *app, all api.List[T], columns []column[T]) error {
	err := printTable(a, all, all.Data, columns)
	if all.NextCursor != nil && !a.json {
		warn("there are more; --limit 0 shows all")
	}
	return err
}

func ago(t time.Time) string { return humanize.Time(t) }

// when is for a time that may be absent, and that must be exact.
func when(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04 MST")
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func labelsCell(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}

func commandCell(command string) string {
	const width = 60
	if runes := []rune(command); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return command
}

// outcomeCell says how a command ended, or otherwise.
func outcomeCell(o api.Outcome, otherwise string) string {
	switch {
	case o.Reason == "":
		return otherwise
	case o.LimitReached != "":
		limit := string(o.LimitReached)
		o.LimitReached = ""
		return outcomeCell(o, otherwise) + " (" + limit + ")"
	case o.ExitCode != nil:
		return "exited " + strconv.Itoa(*o.ExitCode)
	default:
		return strings.TrimSpace(string(o.Reason) + " " + o.Signal)
	}
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }
