package network

import (
	"regexp"
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// OfflineHint is the note for a command that [WantedNetwork].
const OfflineHint = "It has no network, which may be why it failed. " +
	"Pass network: true, or for a live sandbox call rent_set_network."

var offlineWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)could not resolve|failure in name resolution|temporary failure resolving|` +
		`EAI_AGAIN|network is unreachable`)
})

// WantedNetwork reports whether a command that had no network has failed in the words that programs have for that.
func WantedNetwork(outcome api.Outcome, output string) bool {
	return outcome.ExitCode != nil && *outcome.ExitCode != 0 && SaysOffline(output)
}

// SaysOffline reports whether the end of an output has such words.
func SaysOffline(output string) bool {
	return offlineWords().MatchString(output[max(0, len(output)-8<<10):])
}
