package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestSandboxesLeaveProcessesForTheServer(t *testing.T) {
	for _, c := range []struct {
		slice, scope string
		asked, want  int
	}{
		{"max", "max", 5000, 5000},
		{"max", "max", 0, 0},
		{"max", "1000", 5000, 750},
		{"400", "1000", 5000, 300},
		{"400", "max", 0, 300},
		{"400", "max", 100, 100},
	} {
		slice := t.TempDir()
		scope := filepath.Join(slice, "scope")
		err := errors.Join(os.Mkdir(scope, 0o755),
			os.WriteFile(filepath.Join(slice, "pids.max"), []byte(c.slice+"\n"), 0o644),
			os.WriteFile(filepath.Join(scope, "pids.max"), []byte(c.scope+"\n"), 0o644))
		if err != nil {
			t.Fatal(err)
		}
		if got := (Group{Folders: map[string]string{pids: scope}}).spareProcesses(c.asked); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestMemoryIsThatOfTheTightestCgroupAbove(t *testing.T) {
	for _, c := range []struct {
		pod, container string
		want           int64
	}{{"max", "max", 5000}, {"max", "1000", 1000}, {"400", "1000", 400}, {"9000", "max", 5000}} {
		pod := t.TempDir()
		container := filepath.Join(pod, "container")
		err := errors.Join(os.Mkdir(container, 0o755),
			os.WriteFile(filepath.Join(pod, "memory.max"), []byte(c.pod+"\n"), 0o644),
			os.WriteFile(filepath.Join(container, "memory.max"), []byte(c.container+"\n"), 0o644))
		if err != nil {
			t.Fatal(err)
		}
		if got := (Group{Unified: true, Folders: map[string]string{memory: container}}).memoryCeiling(5000); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestMemoryLeftIsThatOfTheFullestCgroupAbove(t *testing.T) {
	pod := t.TempDir()
	tree := filepath.Join(pod, "container", "tree")
	err := os.MkdirAll(tree, 0o755)
	for file, content := range map[string]string{
		"memory.max": "1000", "memory.current": "900", "memory.stat": "inactive_file 200",
		"container/memory.max": "max", "container/memory.current": "850",
		"container/tree/memory.max": "500", "container/tree/memory.current": "100",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(pod, file), []byte(content+"\n"), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	root := Group{Unified: true, Folders: map[string]string{memory: tree}}
	if left, limited := (&Tree{root: root}).MemoryLeft(); left != 300 || !limited {
		t.Errorf("got %d, %v; want 300", left, limited)
	}
}
