package oci

import (
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/cpu"
)

// runnableVariants returns the variants of this architecture that the processor runs, the least demanding first.
// That one is taken, since a snapshot or a backup may move to an older machine.
func runnableVariants() []string {
	if platform.Architecture != "amd64" {
		return []string{"", "v8", "v8.0"}
	}
	x := &cpu.X86
	variants := []string{"", "v1"}
	for _, level := range []struct {
		name string
		runs bool
	}{
		{"v2", x.HasCX16 && x.HasPOPCNT && x.HasSSE3 && x.HasSSSE3 && x.HasSSE41 && x.HasSSE42},
		{"v3", x.HasAVX && x.HasAVX2 && x.HasBMI1 && x.HasBMI2 && x.HasFMA},
		{"v4", x.HasAVX512F && x.HasAVX512BW && x.HasAVX512CD && x.HasAVX512DQ && x.HasAVX512VL},
	} {
		if !level.runs {
			break
		}
		variants = append(variants, level.name)
	}
	return variants
}

// chooseVariant returns an index's entry for this machine. One that names no platform comes last.
func chooseVariant(entries []v1.Descriptor, variants []string) (v1.Descriptor, bool) {
	for _, variant := range variants {
		i := slices.IndexFunc(entries, func(entry v1.Descriptor) bool {
			p := entry.Platform
			return p != nil && p.OS == platform.OS && p.Architecture == platform.Architecture && p.Variant == variant
		})
		if i >= 0 {
			return entries[i], true
		}
	}
	if i := slices.IndexFunc(entries, func(entry v1.Descriptor) bool { return entry.Platform == nil }); i >= 0 {
		return entries[i], true
	}
	return v1.Descriptor{}, false
}

func imageIn(index v1.ImageIndex) (v1.Image, error) {
	for range maxIndexDepth {
		manifest, err := index.IndexManifest()
		if err != nil {
			return nil, invalid("its list of variants cannot be read")
		}
		entry, found := chooseVariant(manifest.Manifests, runnableVariants())
		if !found {
			break
		}
		if !entry.MediaType.IsIndex() {
			return index.Image(entry.Digest)
		}
		if index, err = index.ImageIndex(entry.Digest); err != nil {
			return nil, err
		}
	}
	return nil, invalid("it has no variant for %s that this processor runs", platform)
}
