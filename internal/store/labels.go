package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// Labels are the metadata of a sandbox or a job.
type Labels map[string]string

// Has reports whether every wanted label is there.
func (l Labels) Has(wanted map[string]string) bool {
	for name, value := range wanted {
		if have, ok := l[name]; !ok || have != value {
			return false
		}
	}
	return true
}

// digests stand for the labels in an index, where a label itself could be too long. They come in the order of the names.
func (l Labels) digests(project string) (digests []int64) {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", project, name, l[name]))
		digests = append(digests, int64(binary.BigEndian.Uint64(sum[:])))
	}
	return digests
}

// A labelIndex is a table that leads from a label to its records, so that a list need not read the others.
type labelIndex string

const sandboxLabels, jobLabels labelIndex = "sandbox_labels", "job_labels"

// add enters a new record's labels.
func (index labelIndex) add(project, id string, labels Labels) (changes []change) {
	for _, digest := range labels.digests(project) {
		changes = append(changes, change{"INSERT INTO " + string(index) + " (owner, digest) VALUES ($1, $2)", []any{id, digest}})
	}
	return changes
}
