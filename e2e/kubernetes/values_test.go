//go:build kubernetes

package kubernetes

import (
	"fmt"
	"testing"
)

func TestBadValuesAreRefusedByName(t *testing.T) {
	for value, want := range map[string]string{
		"image.repository=":              "image.repository is required",
		"image.tag=":                     "image.tag is required",
		"existingSecret=":                "existingSecret is required",
		"replica=3":                      "replica",
		"drainSeconds=90000":             "drainSeconds",
		"settings.master-key=dummy":      "put it in the Secret",
		"settings.drain-time=1h":         "use drainSeconds",
		"settings.port-domain=a.example": "ingress.portDomain sets it",
		"settings.MAX_JOBS=1":            "MAX_JOBS",
		"ingress.host=":                  "ingress.host is required",
		"ingress.host=api.apps.example":  "a domain of their own",
	} {
		_, err := try("helm", "template", "./chart", "--values", "testdata/values.yaml", "--set", value)
		mentions(t, fmt.Sprint(err), want)
	}
}

func TestKubernetesAcceptsTheDefaults(t *testing.T) {
	run(t, "bash", "-c", `set -o pipefail
		helm template other ./chart --set image.repository=localhost/sublet,image.tag=1,existingSecret=keys | kubectl create --dry-run=server --filename -`)
}
