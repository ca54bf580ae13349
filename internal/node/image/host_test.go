package image

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

func TestCredentialsInASystemFolderAreHiddenByALayerToo(t *testing.T) {
	system, err := filepath.EvalSymlinks(t.TempDir())
	b := &hostBuilder{Image: Image{Folder: t.TempDir()}, root: t.TempDir()}
	credential := system + "/etc/npmrc"
	err = cmp.Or(err, os.Mkdir(system+"/etc", 0o755), os.WriteFile(credential, []byte("dummy"), 0o644), os.MkdirAll(filepath.Dir(b.root+system), 0o755),
		b.addSystemFolder(system), b.hide([]string{credential}))
	if err != nil {
		t.Fatal(err)
	}
	b.amendSystemFolders()
	if content, err := os.ReadFile(b.Trees[0].Layers[0].Path + "/etc/npmrc"); err != nil || len(content) > 0 {
		t.Errorf("the top layer has %q: %v", content, err)
	}
	fixed := b.ReadOnly().Trees
	for _, tree := range fixed {
		if tree.At == system && tree.Layers[0].Path != system {
			t.Errorf("read-only, the folder shows %s", tree.Layers[0].Path)
		}
	}
	if cover := b.Trees[1]; !cover.Cover || cover.At != credential {
		t.Errorf("its cover is %+v", cover)
	}
}
