package guest

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// replaceInOrder makes each replacement in the result of those before it, and counts the places that they change.
func replaceInOrder(content []byte, replacements []guestapi.Replacement) (_ []byte, total int, err error) {
	for i, r := range replacements {
		name := "old"
		if len(replacements) > 1 {
			name = fmt.Sprintf("edits[%d].old", i)
		}
		count, refusal := countMatches(content, r, name)
		if refusal != nil {
			if i > 0 {
				refusal.Message += ". That is in the text as the edits before it leave it; none was made"
			}
			return nil, 0, refusal
		}
		if len(content)+count*(len(r.New)-len(r.Old)) > maxEditBytes {
			return nil, 0, errEditTooLarge
		}
		content = bytes.ReplaceAll(content, []byte(r.Old), []byte(r.New))
		total += count
	}
	return content, total, nil
}

// countMatches returns how many places a replacement changes, or why it may change none.
func countMatches(content []byte, r guestapi.Replacement, name string) (int, *api.Error) {
	old := []byte(r.Old)
	count := bytes.Count(content, old)
	switch {
	case count == 0 && bytes.Contains(content, []byte(strings.ReplaceAll(r.Old, "\n", "\r\n"))):
		return 0, api.Errorf(api.InvalidArgument,
			`%s occurs only with CRLF line endings; write them as \r\n in old and new`, name)
	case count == 0:
		return 0, api.Errorf(api.InvalidArgument,
			"%s does not occur in the file; read the file and copy the text exactly, white space included", name)
	case !r.All && bytes.Index(content, old) != bytes.LastIndex(content, old):
		return 0, api.Errorf(api.InvalidArgument,
			"%s occurs %d times, %s; add surrounding text to make it unique, or set replace_all",
			name, max(count, 2), nameLines(content, old))
	}
	return count, nil
}

// nameLines says on which lines a text starts.
func nameLines(content, text []byte) string {
	const mostNamed = 20
	var numbers []string
	for line := 1; ; line++ {
		at := bytes.Index(content, text)
		if at < 0 {
			break
		}
		if len(numbers) == mostNamed {
			numbers = append(numbers, "later ones")
			break
		}
		line += bytes.Count(content[:at], []byte("\n"))
		numbers = append(numbers, strconv.Itoa(line))
		_, content, _ = bytes.Cut(content[at:], []byte("\n"))
	}
	last := len(numbers) - 1
	if last == 0 {
		return "on line " + numbers[0]
	}
	return "on lines " + strings.Join(numbers[:last], ", ") + " and " + numbers[last]
}
