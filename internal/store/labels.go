package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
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

// digests stand for the labels in an index, where a label itself could be too long.
func (l Labels) digests(project string) (digests []int64) {
	for name := range l {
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
		changes = append(changes, change{
			"INSERT INTO " + string(index) + " (owner, digest) VALUES ($1, $2)", []any{id, digest},
		})
	}
	return changes
}

// commonLabel is the number of records past which a label's are not counted.
const commonLabel = 1000

// rarest returns the digest that leads to the fewest records.
func (index labelIndex) rarest(ctx context.Context, q querier, digests []int64) (int64, error) {
	rarest, fewest := digests[0], commonLabel
	if len(digests) == 1 {
		return rarest, nil
	}
	for _, digest := range digests {
		query := "SELECT count(*) FROM (SELECT 1 FROM " + string(index) + " WHERE digest = $1 LIMIT $2) AS counted"
		n, err := value[int](ctx, q, query, digest, fewest)
		if err != nil {
			return 0, err
		}
		if n < fewest {
			rarest, fewest = digest, n
		}
	}
	return rarest, nil
}
