package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/sublet-sh/sublet/internal/text"
)

// openInput opens a file, or stdin if its name is "-".
func openInput(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}

// readText reads a text file, whatever its line ends. An error names the file.
func readText(name string, limit int) (string, error) {
	file, err := openInput(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := readAtMost(file, limit, inputName(name))
	if err != nil {
		return "", err
	}
	lines, err := text.FromFile(content)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", inputName(name), err)
	}
	return lines, nil
}

// inputName returns what a message calls a file.
func inputName(name string) string {
	if name == "-" {
		return "stdin"
	}
	return name
}

func readAtMost(r io.Reader, limit int, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is longer than its limit of %d KiB", what, limit>>10)
	}
	return content, err
}
