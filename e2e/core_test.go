package e2e

import (
	"flag"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

var onlyCore = flag.Bool("core", false, "run only a few tests of each thing that depends on the isolation")

// The core is what CI has time to run a second time, under gVisor.
var (
	// coreInEachMode are those that also run as an ordinary user.
	coreInEachMode = []func(*testing.T){
		TestHowCommandsEnd,
		TestFilesRoundTripExactly,
		TestAgentWorksOnARealCheckout,
		TestRunAppliesWhenTheCommandExitsByItself,
		TestCommandThatFillsMemoryIsKilledAndTheSandboxLivesOn,
		TestScratchSpaceIsBounded,
		TestNetworkPlaceholdersAndAgentsOutlastTheServer,
	}
	coreInOwnMode = []func(*testing.T){
		// Commands and terminals
		TestKillEndsTheWholeTree, TestStdin, TestHowJobsEnd,
		TestProcessGetsATerminal, TestTerminalMasksSecrets, TestSSHRunsCommands,
		// Files, sudo and images
		TestFoldersAreMadeListedMovedAndRemoved, TestArchives, TestWritesAreTheUsers,
		TestSudoPassesSignalsAndLeavesNothing, TestRootChangesOnlyItsOwnCopyOfTheSystem,
		TestLayersAreAppliedInOrderWithTheirWhiteouts, TestImagesUserAndWorkDirAreTheDefaults,
		// Drafts and live folders
		TestApplyLeavesHiddenFilesAlone, TestLiveFolderHasAllOfGitReadOnlyUnlessAsked,
		// Cells
		TestCellsKeepTheirVariables,
		// Secrets, the network and ports
		TestValueIsNowhereButInTheCommand, TestPlaceholderBecomesTheValueOnlyAtItsHosts,
		TestAgentListsAndSignsForTheLifeOfItsCommand, TestChangesReachRunningSandboxes,
		TestConnectionsPerSandboxAreBounded, TestLinkWorksInCurlAndForWebSockets,
		// Limits
		TestForkBombStopsAtItsLimit, TestFallocateTakesNothingOfADiskThatIsTooSmall, TestCommandsCannotReachTheGuest,
		// A crash of the server
		TestSandboxOutlivesAKilledServer, TestLimitsHoldAcrossARestart,
	}
)

// patternFor returns a pattern for -run or -skip.
func patternFor(tests []func(*testing.T)) string {
	var names []string
	for _, test := range tests {
		names = append(names, path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:])
	}
	return "^(" + strings.Join(names, "|") + ")$"
}

func selectCore() error {
	if err := flag.Set("test.run", patternFor(slices.Concat(coreInEachMode, coreInOwnMode))); err != nil {
		return err
	}
	return flag.Set("test.skip", patternFor(coreInOwnMode)+"/^"+string(asSubordinate)+"$")
}
