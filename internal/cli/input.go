package cli

import (
	"fmt"
	"io"
	"os"
)

// openInput opens a file, or stdin if its name is "-".
func openInput(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}

func readInput(name string, limit int) ([]byte, error) {
	file, err := openInput(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAtMost(file, limit, name)
}

func readAtMost(r io.Reader, limit int, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is longer than its limit of %d KiB", what, limit>>10)
	}
	return content, err
}
